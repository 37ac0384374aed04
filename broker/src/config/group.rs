//! The settings of a single group, over the broker's for all groups.

use corelane_quorum::{
    Image,
    settings::{Configs, Owner},
};

use super::{
    Config, hints,
    setting::{Setting, int_from},
    values,
};

const SESSION: &str = "consumer.session.timeout.ms";
const HEARTBEAT: &str = "consumer.heartbeat.interval.ms";

/// Each with the broker's key that it stands in for.
pub(super) const ROWS: [(Setting, &str); 2] = [
    (
        Setting::new(HEARTBEAT, int_from(1))
            .doc("How often a member of the consumer protocol sends a heartbeat."),
        "group.consumer.heartbeat.interval.ms",
    ),
    (
        Setting::new(SESSION, int_from(1))
            .doc("How long a member of the consumer protocol may be silent."),
        "group.consumer.session.timeout.ms",
    ),
];

/// What a group has set for itself.
#[derive(Clone, Copy, Default)]
pub(crate) struct GroupConfig {
    pub session_ms: Option<i32>,
    pub heartbeat_ms: Option<i32>,
}

impl GroupConfig {
    pub(crate) fn of(image: &Image, group: &str) -> Self {
        let own = image.settings(&Owner::Group(group.to_owned()));
        own.map(|own| Self::read(own)).unwrap_or_default()
    }

    fn read(own: &Configs) -> Self {
        let number = |key| own.get(key)?.trim().parse().ok();
        Self { session_ms: number(SESSION), heartbeat_ms: number(HEARTBEAT) }
    }

    /// The error is the message for INVALID_CONFIG.
    pub(crate) fn validate(config: &Config, own: &Configs) -> Result<(), String> {
        for (key, value) in own {
            let row = ROWS.iter().find(|(setting, _)| setting.name == key);
            values::normalize(&row.ok_or_else(|| explain_unknown(key))?.0, value)?;
        }
        let Self { session_ms, heartbeat_ms } = Self::read(own);
        let (min, max) =
            (config.group_consumer_min_session_ms, config.group_consumer_max_session_ms);
        check_bounds("session.timeout.ms", session_ms, min, max)?;
        let (min, max) =
            (config.group_consumer_min_heartbeat_ms, config.group_consumer_max_heartbeat_ms);
        check_bounds("heartbeat.interval.ms", heartbeat_ms, min, max)?;
        let session = session_ms.unwrap_or(config.group_consumer_session_timeout_ms);
        let heartbeat = heartbeat_ms.unwrap_or(config.group_consumer_heartbeat_interval_ms);
        if heartbeat >= session {
            return Err(format!("{HEARTBEAT} ({heartbeat}) must be below {SESSION} ({session})"));
        }
        Ok(())
    }
}

fn check_bounds(name: &str, value: Option<i32>, min: i32, max: i32) -> Result<(), String> {
    match value {
        Some(value) if !(min..=max).contains(&value) => Err(format!(
            "consumer.{name} is {value}, but must be from {min} to {max}, as the brokers' \
             group.consumer.min.{name} and group.consumer.max.{name} say"
        )),
        _ => Ok(()),
    }
}

fn explain_unknown(key: &str) -> String {
    let why = match key.split_once('.') {
        Some(("share", _)) => "Corelane has no share groups yet",
        Some(("streams", _)) => "Corelane has no Streams rebalance protocol yet",
        _ => "it is not a group setting",
    };
    let shown = hints::shortened(key).escape_debug();
    format!("{shown} cannot be set: {why}; a group has {SESSION} and {HEARTBEAT}")
}
