//! One group's committed offsets.

use std::collections::BTreeMap;

use corelane_protocol::{Str, records::groups::OffsetCommitValue};

use super::detach;

/// Only partitions that exist can have an offset, which limits the table.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Offsets {
    by_topic: BTreeMap<Str, BTreeMap<i32, OffsetCommitValue>>,
}

impl Offsets {
    pub fn replay(&mut self, topic: &str, partition: i32, value: Option<OffsetCommitValue>) {
        let value =
            value.map(|value| OffsetCommitValue { metadata: detach(&value.metadata), ..value });
        match (self.by_topic.get_mut(topic), value) {
            (Some(partitions), Some(value)) => drop(partitions.insert(partition, value)),
            (None, Some(value)) => {
                self.by_topic.insert(detach(topic), [(partition, value)].into());
            }
            (Some(partitions), None) => {
                partitions.remove(&partition);
                if partitions.is_empty() {
                    self.by_topic.remove(topic);
                }
            }
            (None, None) => {}
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_topic.is_empty()
    }

    pub fn get(&self, topic: &str, partition: i32) -> Option<&OffsetCommitValue> {
        self.by_topic.get(topic)?.get(&partition)
    }

    pub fn topics(&self) -> impl Iterator<Item = (&Str, &BTreeMap<i32, OffsetCommitValue>)> {
        self.by_topic.iter()
    }
}
