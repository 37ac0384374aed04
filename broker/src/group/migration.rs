//! Moves a live group from one protocol to the other. Nobody loses a partition on the way.

use std::collections::BTreeSet;

use corelane_protocol::{
    ErrorCode, Str,
    records::{
        Prefixed,
        consumer_protocol::{ConsumerProtocolAssignment, ConsumerProtocolSubscription},
        groups::{
            ClassicMemberMetadata, ConsumerGroupMemberMetadataValue,
            ConsumerGroupTargetAssignmentMetadataValue, GroupMetadataValue, MemberMetadata,
        },
    },
};
use corelane_quorum::{Image, Refusal};

use super::{
    classic::{self, CONSUMER_PROTOCOL_TYPE, Classic, elect_protocol},
    consumer::{
        Consumer, Current, Member, Partitions, Progress, assignment_bytes, partitions_named,
    },
    context::Context,
    entry::{Group, Kind},
    record::{Change, ConsumerChange},
};

impl Group {
    /// Makes it a consumer group, for a member of that protocol that is about to join.
    pub fn upgrade(
        &mut self,
        joining_instance: Option<&str>,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), Refusal> {
        let Kind::Classic(classic) = &mut self.kind else { return Ok(()) };
        let members = upgraded_members(classic, cx).map_err(|why| {
            let why = format!("Classic group {} cannot become a consumer group: {why}.", cx.id);
            Refusal::new(ErrorCode::GROUP_ID_NOT_FOUND, why)
        })?;
        let newcomers = usize::from(classic.instances.member_id(joining_instance).is_none());
        if members.len() + newcomers > cx.settings.max_consumer_members {
            let why = "The group would have more members than group.consumer.max.size.";
            return Err(Refusal::new(ErrorCode::GROUP_MAX_SIZE_REACHED, why));
        }
        let epoch = if members.is_empty() { 0 } else { classic.generation };
        let is_out_of_date = classic.is_rebalancing();
        classic.release_parked(cx);
        if !self.is_vacant() {
            self.erase_membership(cx);
        }
        let value = ConsumerGroupTargetAssignmentMetadataValue { assignment_epoch: epoch };
        self.record(Change::Consumer(ConsumerChange::TargetEpoch(Some(value))), cx);
        if let Kind::Consumer(consumer) = &mut self.kind
            && !members.is_empty()
        {
            members.iter().for_each(|(id, member)| consumer.adopt(id, member, cx));
            consumer.set_epoch(epoch.saturating_add(is_out_of_date.into()), cx);
            consumer.resume(cx);
            tracing::info!("group {} moves to the consumer protocol", cx.id);
        }
        Ok(())
    }

    pub fn downgrade_if_all_are_classic(&mut self, cx: &mut Context<'_, '_>) {
        let Kind::Consumer(consumer) = &self.kind else { return };
        if !cx.settings.may_downgrade || consumer.members.len() > cx.settings.max_classic_members {
            return;
        }
        let classics = consumer.members.values().map(|member| member.classic().cloned());
        let Some(classics) = classics.collect::<Option<Vec<_>>>() else { return };
        let Some(value) = downgraded(consumer, &classics, cx) else { return };
        self.erase_membership(cx);
        self.record(Change::Classic(Some(value)), cx);
        if let Kind::Classic(classic) = &mut self.kind {
            for (member, known) in classic.members.values_mut().zip(classics) {
                member.protocols = known.supported_protocols;
            }
            classic.resume(cx);
            tracing::info!("group {} moves to the classic protocol", cx.id);
        }
    }
}

fn upgraded_members(
    classic: &Classic,
    cx: &Context<'_, '_>,
) -> Result<Vec<(Str, Member)>, &'static str> {
    if classic.has_members() && !cx.settings.may_upgrade {
        return Err("group.consumer.migration.policy forbids it");
    }
    if classic.has_members() && !classic.is_of_consumers() {
        return Err("its members are not consumers");
    }
    let mut taken = BTreeSet::new();
    let mut members = Vec::new();
    for (id, old) in &classic.members {
        let mut member = upgraded(classic, old, cx.step.image)?;
        member.current.assigned.0.retain(|partition| taken.insert(*partition));
        member.target = member.current.assigned.clone();
        members.push((id.clone(), member));
    }
    // A cooperative member may still be giving up what its last assignment left out.
    for (_, Member { current, .. }) in &mut members {
        current.revoking.0.retain(|partition| taken.insert(*partition));
        if !current.revoking.0.is_empty() {
            current.progress = Progress::Revoking;
        }
    }
    Ok(members)
}

fn upgraded(group: &Classic, old: &classic::Member, image: &Image) -> Result<Member, &'static str> {
    const UNREADABLE: &str = "a member's subscription or assignment is not in the usual format";
    let subscription =
        ConsumerProtocolSubscription::decode(&group.chosen_metadata(old)).or(Err(UNREADABLE))?;
    let assignment = match old.assignment.is_empty() {
        true => ConsumerProtocolAssignment::default(),
        false => ConsumerProtocolAssignment::decode(&old.assignment).or(Err(UNREADABLE))?,
    };
    if assignment.user_data.is_some_and(|data| !data.is_empty()) {
        return Err("its assignor sends data of its own, which no broker's assignor can");
    }
    let classic = ClassicMemberMetadata {
        session_timeout_ms: old.session_timeout_ms,
        supported_protocols: old.protocols.clone(),
    };
    let profile = ConsumerGroupMemberMetadataValue {
        instance_id: old.instance_id.clone(),
        client_id: old.client.id.clone(),
        client_host: old.client.host.clone(),
        rebalance_timeout_ms: old.rebalance_timeout_ms,
        ..Member::classic_profile(&subscription, classic)
    };
    let current = Current {
        epoch: group.generation,
        previous_epoch: group.generation,
        progress: Progress::Stable,
        assigned: partitions_named(&assignment.assigned_partitions, image),
        revoking: partitions_named(&subscription.owned_partitions, image),
    };
    Ok(Member::new(profile, current))
}

/// `None` if the group has no members.
fn downgraded(
    group: &Consumer,
    classics: &[ClassicMemberMetadata],
    cx: &Context<'_, '_>,
) -> Option<GroupMetadataValue> {
    let lists = classics.iter().map(|classic| &classic.supported_protocols[..]);
    let protocol = elect_protocol(lists.clone())?;
    let members = group.members.iter().zip(classics).map(|((id, member), classic)| {
        let chosen = classic.supported_protocols.iter().find(|known| known.name == protocol);
        let subscription = chosen.map(|chosen| chosen.metadata.clone()).unwrap_or_default();
        let held = Partitions(member.current.held().collect());
        MemberMetadata {
            member_id: id.clone(),
            group_instance_id: member.profile.instance_id.clone(),
            client_id: member.profile.client_id.clone(),
            client_host: member.profile.client_host.clone(),
            rebalance_timeout: member.profile.rebalance_timeout_ms,
            session_timeout: classic.session_timeout_ms,
            assignment: assignment_bytes(&held, &subscription, cx.step.image),
            subscription,
        }
    });
    // Each member was told its own first choice. Without a leader, the group rebalances.
    let can_go_on = group.is_settled()
        && lists.clone().all(|list| list.first().is_some_and(|first| first.name == protocol));
    Some(GroupMetadataValue {
        protocol_type: CONSUMER_PROTOCOL_TYPE,
        // No member was told of a later epoch.
        generation: group.target_epoch,
        leader: group.members.keys().next().filter(|_| can_go_on).cloned(),
        current_state_timestamp: cx.step.wall_ms,
        members: members.collect(),
        protocol: Some(protocol),
    })
}
