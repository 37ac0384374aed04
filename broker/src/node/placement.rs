//! Decides which core and which log folder each of this node's partitions gets.

use std::{cell::Cell, sync::Arc};

use corelane_quorum::{Image, PartitionState, Topic, topic_name};
use corelane_storage::{PartitionId, folder};

use super::{balance::Reservations, leftovers::Leftovers};
use crate::{
    config::{Config, TopicConfig},
    shard::{Change, CoreId, Home, Move, Opening, TopicView, View},
};

/// The steps from one view to the next. Both lists have an entry for each core.
pub(super) struct Plan {
    pub(super) removals: Vec<Vec<Change>>,
    pub(super) changes: Vec<Vec<Change>>,
    pub(super) view: Arc<View>,
}

pub(super) struct Placement {
    config: Arc<Config>,
    view: View,
    default_topic_config: Arc<TopicConfig>,
    reservations: Reservations,
    /// The reservations have changed, and no search since has found every partition in its place.
    may_be_misplaced: Cell<bool>,
    partitions_by_core: Vec<usize>,
    partitions_by_log_dir: Vec<usize>,
}

impl Placement {
    /// Starts without any of `image`'s topics.
    pub(super) fn new(config: Arc<Config>, cores: usize, image: &Image) -> Self {
        let mut view = View::new(Image::empty(image.cluster_id()), config.clone());
        view.follow_settings(image);
        view.config.idle_core_settings(cores).iter().for_each(|idle| tracing::warn!("{idle}"));
        Self {
            default_topic_config: Arc::new(TopicConfig::resolve(&view.config, &Default::default())),
            reservations: Reservations::new(&view.config, cores),
            may_be_misplaced: Cell::new(false),
            view,
            partitions_by_core: vec![0; cores],
            partitions_by_log_dir: vec![0; config.log_dirs.len()],
            config,
        }
    }

    pub(super) fn view(&self) -> Arc<View> {
        Arc::new(self.view.clone())
    }

    pub(super) fn advance(&mut self, image: &Image, leftovers: &mut Leftovers) -> Plan {
        let for_each_core =
            || self.partitions_by_core.iter().map(|_| Vec::new()).collect::<Vec<_>>();
        let (mut removals, mut changes) = (for_each_core(), for_each_core());
        let mut changed = image.changed_topics(&self.view.image);
        let old_config = self.view.config.clone();
        let has_new_defaults = self.view.follow_settings(image);
        if !Arc::ptr_eq(&old_config, &self.view.config) {
            let (config, cores) = (&self.view.config, self.partitions_by_core.len());
            config.idle_core_settings(cores).iter().for_each(|idle| tracing::warn!("{idle}"));
            self.reservations = Reservations::new(config, cores);
            self.may_be_misplaced.set(true);
        }
        if has_new_defaults {
            self.default_topic_config =
                Arc::new(TopicConfig::resolve(&self.view.config, &Default::default()));
            changed.retain(|id| image.topic(*id).is_none());
            changed.extend(image.topics().map(|topic| topic.id));
        }
        // All old entries go first, since a new topic may have the name of a deleted one.
        let changed = changed.into_iter().map(|id| (id, self.view.remove(id)));
        for (id, old) in changed.collect::<Vec<_>>() {
            let topic = image.topic(id);
            for (index, home) in (0..).zip(old.iter().flat_map(|old| &old.homes)) {
                let stays = topic
                    .and_then(|topic| topic.partition(index))
                    .is_some_and(|state| self.is_hosted(state));
                if let Some(home) = home.filter(|_| !stays) {
                    self.partitions_by_core[home.core.0] -= 1;
                    self.partitions_by_log_dir[home.log_dir] -= 1;
                    removals[home.core.0].push(Change::Remove(PartitionId { topic: id, index }));
                }
            }
            if let Some(topic) = topic {
                let config = self.config_of(topic, old.as_deref().filter(|_| !has_new_defaults));
                let placed =
                    self.place_topic(topic, config, old.as_deref(), leftovers, &mut changes);
                self.view.insert(placed);
            }
        }
        self.view.image = image.clone();
        Plan { removals, changes, view: self.view() }
    }

    fn is_hosted(&self, partition: &PartitionState) -> bool {
        partition.replicas.contains(&self.config.node_id)
    }

    fn config_of(&self, topic: &Topic, old: Option<&TopicView>) -> Arc<TopicConfig> {
        match old.filter(|old| old.topic.configs == topic.configs) {
            Some(old) => old.config.clone(),
            None if topic.configs.is_empty() => self.default_topic_config.clone(),
            None => Arc::new(TopicConfig::resolve(&self.view.config, &topic.configs)),
        }
    }

    fn place_topic(
        &mut self,
        topic: &Arc<Topic>,
        config: Arc<TopicConfig>,
        old: Option<&TopicView>,
        leftovers: &mut Leftovers,
        changes: &mut [Vec<Change>],
    ) -> TopicView {
        // A leader has more to do than a follower, so each kind is spread on its own.
        let mut of_topic_by_core = [vec![0; changes.len()], vec![0; changes.len()]];
        let allowed = self.reservations.cores_for(&topic.name);
        let mut homes = Vec::with_capacity(topic.partitions.len());
        for (index, state) in (0..).zip(&topic.partitions) {
            let id = PartitionId { topic: topic.id, index };
            let alike = &mut of_topic_by_core
                [usize::from(state.replicas.first() == Some(&self.config.node_id))];
            let kept = old.and_then(|old| Some((old, (*old.homes.get(index as usize)?)?)));
            let home = self.is_hosted(state).then(|| match kept {
                Some((old, home)) => {
                    if !Arc::ptr_eq(&old.config, &config)
                        || !Arc::ptr_eq(&old.topic.partitions[index as usize], state)
                    {
                        changes[home.core.0].push(Change::Update(
                            id,
                            config.clone(),
                            state.clone(),
                        ));
                    }
                    home
                }
                None => {
                    let name = folder::name(&topic.name, index);
                    let (log_dir, recovery) = leftovers.take(id, &name).unzip();
                    let (home, is_new) =
                        (self.new_home(&allowed, alike, log_dir), log_dir.is_none());
                    let (config, assignment, recovery) =
                        (config.clone(), state.clone(), recovery.unwrap_or_default());
                    changes[home.core.0].push(Change::Open(
                        id,
                        Opening {
                            name,
                            log_dir: home.log_dir,
                            is_new,
                            config,
                            assignment,
                            recovery,
                        },
                    ));
                    home
                }
            });
            home.inspect(|home| alike[home.core.0] += 1);
            homes.push(home);
        }
        TopicView { topic: topic.clone(), config, homes }
    }

    /// A topic is spread evenly first, since its partitions tend to be equally busy.
    fn new_home(
        &mut self,
        allowed: &[CoreId],
        alike_by_core: &[usize],
        log_dir: Option<usize>,
    ) -> Home {
        let core = allowed
            .iter()
            .map(|core| core.0)
            .min_by_key(|core| (alike_by_core[*core], self.partitions_by_core[*core]));
        let emptiest = || {
            (0..self.partitions_by_log_dir.len()).min_by_key(|dir| self.partitions_by_log_dir[*dir])
        };
        let home = Home {
            core: CoreId(core.unwrap_or(0)),
            log_dir: log_dir.or_else(emptiest).unwrap_or(0),
        };
        self.partitions_by_core[home.core.0] += 1;
        self.partitions_by_log_dir[home.log_dir] += 1;
        home
    }
}

/// Moving between cores.
impl Placement {
    /// The cores that a partition may move to.
    pub(super) fn cores_for(&self, id: PartitionId) -> Vec<CoreId> {
        self.view.topic_with_id(id.topic).map_or(Vec::new(), |topic| self.destinations(topic))
    }

    /// A coordinator's partition stays, because the members that wait in it could not follow.
    fn destinations(&self, topic: &TopicView) -> Vec<CoreId> {
        match topic_name::is_internal(&topic.topic.name) {
            true => Vec::new(),
            false => self.reservations.cores_for(&topic.topic.name),
        }
    }

    /// Up to `limit` moves for partitions that a changed reservation has left on the wrong core.
    pub(super) fn misplaced(
        &self,
        limit: usize,
        is_due: impl Fn(PartitionId) -> bool,
    ) -> Vec<Move> {
        if !self.may_be_misplaced.replace(false) {
            return Vec::new();
        }
        let (mut moves, mut by_core) = (Vec::new(), self.partitions_by_core.clone());
        let topics = self.view.image.topics();
        for topic in topics.filter_map(|topic| self.view.topic_with_id(topic.id).ok()) {
            let (allowed, mut of_topic) = (self.destinations(topic), vec![0; by_core.len()]);
            topic.homes.iter().flatten().for_each(|home| of_topic[home.core.0] += 1);
            for route in (0..topic.homes.len() as i32).filter_map(|index| topic.route(index).ok()) {
                let emptiest = allowed.iter().min_by_key(|it| (of_topic[it.0], by_core[it.0]));
                let Some(&to) = emptiest.filter(|_| !allowed.contains(&route.core)) else {
                    continue;
                };
                self.may_be_misplaced.set(true);
                if is_due(route.partition) {
                    (of_topic[to.0], by_core[to.0]) = (of_topic[to.0] + 1, by_core[to.0] + 1);
                    moves.push(Move { partition: route.partition, from: route.core, to });
                }
                if moves.len() == limit {
                    return moves;
                }
            }
        }
        moves
    }

    pub(super) fn note_move(&mut self, Move { partition, from, to }: Move) {
        let old = self.view.remove(partition.topic).expect("no metadata arrives during a move");
        let mut homes = old.homes.clone();
        homes[partition.index as usize].iter_mut().for_each(|home| home.core = to);
        self.view.insert(TopicView { topic: old.topic.clone(), config: old.config.clone(), homes });
        self.partitions_by_core[from.0] -= 1;
        self.partitions_by_core[to.0] += 1;
    }

    pub(super) fn name_of(&self, id: PartitionId) -> String {
        let topic = self.view.topic_with_id(id.topic);
        folder::name(topic.map_or("", |topic| &topic.topic.name), id.index)
    }
}
