//! A consumer group as tools see it.

use corelane_protocol::messages::consumer_group_describe::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};
use corelane_quorum::Image;

use super::{Consumer, Partitions};
use crate::group::settings::Settings;

const CLASSIC_MEMBER: i8 = 0;
const CONSUMER_MEMBER: i8 = 1;

impl Consumer {
    pub fn state_name(&self) -> &'static str {
        if self.members.is_empty() {
            "Empty"
        } else if self.target_epoch < self.epoch {
            "Assigning"
        } else if self.is_settled() {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    pub fn describe(&self, image: &Image, settings: &Settings) -> DescribedGroup {
        let members = self.members.iter().map(|(id, member)| Member {
            member_id: id.clone(),
            instance_id: member.profile.instance_id.clone(),
            rack_id: member.profile.rack_id.clone(),
            member_epoch: member.current.epoch,
            client_id: member.profile.client_id.clone(),
            client_host: member.profile.client_host.clone(),
            subscribed_topic_names: member.profile.subscribed_topic_names.clone(),
            subscribed_topic_regex: member.profile.subscribed_topic_regex.clone(),
            assignment: with_names(&member.current.assigned, image),
            target_assignment: with_names(&member.target, image),
            member_type: member.classic().map_or(CONSUMER_MEMBER, |_| CLASSIC_MEMBER),
        });
        DescribedGroup {
            group_state: self.state_name().into(),
            group_epoch: self.epoch,
            assignment_epoch: self.target_epoch,
            assignor_name: self.assignor(settings).name().into(),
            members: members.collect(),
            ..Default::default()
        }
    }
}

/// Leaves deleted topics out.
pub(super) fn with_names(partitions: &Partitions, image: &Image) -> Assignment {
    let named = partitions.to_wire().into_iter().filter_map(|topic| {
        let topic_name = image.topic(topic.topic_id)?.name.clone();
        Some(TopicPartitions { topic_id: topic.topic_id, topic_name, partitions: topic.partitions })
    });
    Assignment { topic_partitions: named.collect() }
}
