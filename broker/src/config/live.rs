//! Settings that change while a broker runs: the cluster's defaults over its file, and its own
//! over both.

use std::sync::Arc;

use corelane_quorum::{
    Image,
    settings::{Configs, Edit, Owner, SettingsChange},
};

use super::{
    Config, ConfigError, TopicConfig, hints,
    table::{
        self,
        changeable::{self, Scope},
    },
    values::{Assignment, Origin},
};

pub(crate) const LEADER_RATE: &str = "leader.replication.throttled.rate";
pub(crate) const FOLLOWER_RATE: &str = "follower.replication.throttled.rate";

/// What a `Config` was made from.
#[derive(Clone, Default)]
pub(super) struct Layers {
    pub has_file: bool,
    pub started_with: Arc<[Assignment]>,
    /// Those, followed by the changes that fit.
    pub applied: Arc<[Assignment]>,
    pub cluster: Option<Arc<Configs>>,
    pub own: Option<Arc<Configs>>,
}

impl Layers {
    pub fn at_start(given: Vec<Assignment>, has_file: bool) -> Self {
        let applied: Arc<[Assignment]> = given.into();
        Self { has_file, started_with: applied.clone(), applied, cluster: None, own: None }
    }

    /// The weakest first.
    fn changed(&self) -> Vec<Assignment> {
        let layers = [(&self.cluster, Origin::AllBrokers), (&self.own, Origin::ThisBroker)];
        let assignments =
            layers.into_iter().flat_map(|(layer, origin)| {
                layer.iter().flat_map(|configs| configs.iter()).map(move |(key, value)| {
                    Assignment { key: key.clone(), value: value.clone(), origin: origin.clone() }
                })
            });
        assignments.collect()
    }

    fn try_with(&self, changed: &[Assignment]) -> Result<Config, ConfigError> {
        let applied = [&self.started_with[..], changed].concat().into();
        Config::build(Self { applied, ..self.clone() }, &mut Vec::new())
    }

    /// Leaves out the changes that do not fit, so that none can stop a broker, and says why.
    fn build(&self) -> (Option<Config>, Vec<String>) {
        let (mut changed, mut problems) = (self.changed(), Vec::new());
        changed.retain(|Assignment { key, origin, .. }| {
            let allowed = check_changeable(key, *origin == Origin::AllBrokers);
            allowed.map_err(|problem| problems.push(problem)).is_ok()
        });
        if let Ok(config) = self.try_with(&changed) {
            return (Some(config), problems);
        }
        let mut fitting = Vec::new();
        for assignment in changed {
            fitting.push(assignment);
            if let Err(error) = self.try_with(&fitting) {
                problems.push(error.problem);
                fitting.pop();
            }
        }
        (self.try_with(&fitting).ok(), problems)
    }
}

impl Config {
    /// The settings that apply under `image`. It is `self` again unless they were changed since.
    pub(crate) fn under(self: &Arc<Self>, image: &Image) -> Arc<Self> {
        let layers = self.layers_under(image);
        let address = |layer: &Option<Arc<Configs>>| layer.as_ref().map(Arc::as_ptr);
        let identity = |layers: &Layers| (address(&layers.cluster), address(&layers.own));
        match identity(&layers) == identity(&self.values.layers) {
            true => self.clone(),
            false => layers.build().0.map_or_else(|| self.clone(), Arc::new),
        }
    }

    /// Why some of the changed settings do not apply to this broker.
    pub(crate) fn left_out(&self) -> Vec<String> {
        self.values.layers.build().1
    }

    fn layers_under(&self, image: &Image) -> Layers {
        Layers {
            cluster: image.settings(&Owner::AllBrokers).cloned(),
            own: image.settings(&Owner::Broker(self.node_id)).cloned(),
            ..self.values.layers.clone()
        }
    }

    /// Checks a change of this broker's settings, or of the defaults for all.
    pub(crate) fn check_change(
        &self,
        image: &Image,
        owner: &Owner,
        change: &SettingsChange,
    ) -> Result<(), String> {
        let is_for_all = *owner == Owner::AllBrokers;
        for (key, _) in change.edits.iter().filter(|(_, edit)| *edit != Edit::Delete) {
            check_changeable(key, is_for_all)?;
        }
        let mut layers = self.layers_under(image);
        // This broker's own value would hide a default that is bad for the others.
        layers.own.take_if(|_| is_for_all);
        let known_problems = layers.build().1;
        let layer = if is_for_all { &mut layers.cluster } else { &mut layers.own };
        *layer = Some(Arc::new(change.applied_to(&layer.take().unwrap_or_default())));
        let mut problems = layers.build().1.into_iter();
        problems.find(|problem| !known_problems.contains(problem)).map_or(Ok(()), Err)
    }

    pub(crate) fn has_same_topic_defaults(&self, other: &Self) -> bool {
        TopicConfig::resolve(self, &Configs::new()) == TopicConfig::resolve(other, &Configs::new())
    }
}

/// The error never shows a value.
fn check_changeable(key: &str, is_for_all: bool) -> Result<(), String> {
    let why = match changeable::scope(key) {
        _ if table::is_secret(key) => {
            "it is a secret, and the metadata log is not encrypted; put it in the broker's file"
        }
        Some(Scope::OneBroker) if is_for_all => "set it for one broker at a time",
        Some(Scope::AllBrokers) if !is_for_all => "set it as the default for all brokers",
        Some(_) => return Ok(()),
        None if table::broker_setting(key).is_some() => {
            "it is read at the start; change the broker's file and restart it"
        }
        None if table::has_known_prefix(key) => {
            "it is read at the start, if at all; change the broker's file and restart it"
        }
        None => return Err(hints::explain_ignored(key).replacen("is ignored", "cannot be set", 1)),
    };
    Err(format!("{} cannot be changed this way: {why}", hints::shortened(key).escape_debug()))
}

/// Other brokers must know a throttle too, so one in a file cannot work.
pub(super) fn warn_of_throttles(config: &Config, warnings: &mut Vec<String>) {
    for key in [LEADER_RATE, FOLLOWER_RATE].into_iter().filter(|key| config.is_given(key)) {
        let origin = config.values.origin(key);
        warnings.push(format!("{origin}: {key} is ignored: set it with kafka-configs instead"));
    }
}
