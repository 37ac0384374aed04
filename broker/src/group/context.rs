//! What a decision about one group can see and do beyond that group.

use std::time::Duration;

use corelane_protocol::{Str, Uuid};
use fastrand::Rng;

use super::{
    Step, Timer,
    record::{Change, Record},
    settings::Settings,
};
use crate::{config::GroupConfig, platform::Instant};

pub(super) struct Context<'a, 'step> {
    pub id: &'a Str,
    pub settings: &'a Settings,
    pub step: &'a mut Step<'step>,
    random: &'a mut Rng,
}

impl<'a, 'step> Context<'a, 'step> {
    pub fn new(
        id: &'a Str,
        settings: &'a Settings,
        random: &'a mut Rng,
        step: &'a mut Step<'step>,
    ) -> Self {
        Self { id, settings, step, random }
    }

    pub fn consumer_session_ms(&self) -> i32 {
        let own = GroupConfig::of(self.step.image, self.id).session_ms;
        own.unwrap_or(self.settings.consumer_session_ms)
    }

    pub fn consumer_heartbeat_ms(&self) -> i32 {
        let own = GroupConfig::of(self.step.image, self.id).heartbeat_ms;
        own.unwrap_or(self.settings.consumer_heartbeat_ms)
    }

    /// Gives the change back, to be replayed.
    #[must_use]
    pub fn write(&mut self, change: Change) -> Change {
        let record = Record { group: self.id.clone(), change };
        self.step.write(&record);
        record.change
    }

    /// A deadline that the group is woken for.
    pub fn deadline_in(&mut self, ms: i32) -> Instant {
        let at = self.step.now + millis(ms);
        self.wake_by(at);
        at
    }

    pub fn wake_by(&mut self, at: Instant) {
        self.step.wake_by(Timer::Group(self.id.clone()), at);
    }

    pub fn random_uuid(&mut self) -> Uuid {
        Uuid(self.random.u128(..).to_be_bytes())
    }

    /// As Kafka's classic ids look: a name, and a UUID in its long form.
    pub fn new_member_id(&mut self, name: &str) -> Str {
        const MAX_NAME_BYTES: usize = 1024;
        let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
        let hex = format!("{:032x}", self.random.u128(..));
        [name, &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-").into()
    }
}

pub(super) fn millis(ms: i32) -> Duration {
    Duration::from_millis(ms.max(0) as u64)
}
