//! The controller's decisions: from an image and a request to records and a reply.

mod acls;
mod brokers;
mod client_quotas;
mod create_partitions;
mod create_topics;
mod delete_topics;
mod elections;
mod isr;
mod leadership;
mod members;
mod offline;
mod placement;
mod reassign;
mod scram;
mod settings;

use corelane_protocol::{BrokerId, ErrorCode, TopicId};

use self::leadership::Change;
pub use self::leadership::{TopicRules, last_resorts};
use crate::{
    Image, PartitionName, PartitionState, Record, Refusal, Reply, Request, Topic, record,
    settings::Configs,
};

/// The most topics, ACLs, users or resources that one request may name, and the most partitions
/// that it may create.
pub const MAX_CHANGES_PER_REQUEST: usize = 10_000;

/// What a decision needs from the node that makes it.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub default_partitions: i32,
    pub default_replication_factor: i16,
    pub new_topic_id: &'a dyn Fn() -> TopicId,
    pub check_topic_configs: &'a dyn Fn(&Configs) -> Result<(), String>,
    pub check_group_configs: &'a dyn Fn(&Configs) -> Result<(), String>,
    /// From a topic's own settings, and the defaults in an image.
    pub topic_rules: &'a dyn Fn(&Image, &Configs) -> TopicRules,
    /// Whether the process that a broker registered is connected to this node.
    pub is_in_touch: &'a dyn Fn(BrokerId) -> bool,
}

impl Context<'_> {
    fn rules(&self, image: &Image, topic: &Topic) -> TopicRules {
        (self.topic_rules)(image, &topic.configs)
    }
}

/// Only reads `image`, so a refusal or a dry run leaves nothing to undo.
pub(crate) fn decide(image: &Image, request: &Request, context: Context) -> (Vec<Record>, Reply) {
    let mut draft = Draft { image: image.clone(), records: Vec::new() };
    let reply = match request {
        Request::CreateTopics { topics, .. } => create_topics::decide(&mut draft, topics, context),
        Request::DeleteTopics(topics) => delete_topics::decide(&mut draft, topics),
        Request::CreatePartitions { topics, .. } => create_partitions::decide(&mut draft, topics),
        Request::RegisterBroker(registration) => {
            brokers::register(&mut draft, registration, context)
        }
        Request::ChangeBroker { broker, broker_epoch, transition } => {
            brokers::transition(&mut draft, *broker, *broker_epoch, *transition, context)
        }
        Request::UnregisterBroker(broker) => brokers::unregister(&mut draft, *broker, context),
        Request::ElectLeaders { election, partitions } => {
            elections::elect(&mut draft, *election, partitions.as_deref(), context)
        }
        Request::ElectLongestLogs(reports) => {
            elections::elect_longest_logs(&mut draft, reports, context);
            Ok(Reply::Done)
        }
        Request::Reassign { moves, may_change_width } => {
            reassign::decide(&mut draft, moves, *may_change_width, context)
        }
        Request::ChangeSettings { changes, .. } => settings::decide(&mut draft, changes, context),
        Request::CreateAcls(new) => acls::create(&mut draft, new),
        Request::DeleteAcls(filters) => acls::delete(&mut draft, filters),
        Request::AlterClientQuotas(changes) => client_quotas::decide(&mut draft, changes),
        Request::ListReassignments => Ok(reassign::list(image)),
        Request::AlterScram(changes) => scram::alter(&mut draft, changes, context),
        Request::SettleScram => Ok(scram::settle(&mut draft)),
        Request::AddVoter(member) => members::add_voter(&mut draft, member),
        Request::RemoveVoter(id) => members::remove_voter(&mut draft, *id),
        Request::RenewMember { member, is_caught_up } => {
            members::renew(&mut draft, member, *is_caught_up)
        }
        Request::RaiseFormatLevel(level) => {
            let format_level = image.format_level().max(*level);
            draft.record(Record::Cluster(record::Cluster { id: image.cluster_id(), format_level }));
            Ok(Reply::Done)
        }
        Request::Sync | Request::DescribeQuorum => Ok(Reply::Done),
        Request::AlterIsr { broker, broker_epoch, changes } => {
            brokers::registered(image, *broker, *broker_epoch)
                .map(|_| isr::decide(&mut draft, *broker, changes, context))
        }
        Request::ReportReplicas { broker, broker_epoch, replicas } => {
            brokers::registered(image, *broker, *broker_epoch)
                .map(|_| offline::decide(&mut draft, *broker, replicas, context))
        }
        Request::AllocateProducerIds { broker, broker_epoch } => {
            brokers::allocate_producer_ids(&mut draft, *broker, *broker_epoch)
        }
    };
    let is_dry_run = matches!(
        request,
        Request::CreateTopics { validate_only: true, .. }
            | Request::CreatePartitions { validate_only: true, .. }
            | Request::ChangeSettings { validate_only: true, .. }
    );
    match reply {
        Ok(reply) if is_dry_run => (Vec::new(), reply),
        Ok(reply) => (draft.records, reply),
        Err(refusal) => (Vec::new(), Reply::Refused(refusal)),
    }
}

/// The records of one request so far, and the image that its next item is decided against.
struct Draft {
    image: Image,
    records: Vec<Record>,
}

impl Draft {
    fn record(&mut self, record: Record) {
        self.image.replay(record.clone()).expect("a decision fits the image it was made against");
        self.records.push(record);
    }

    fn set_partition(&mut self, topic: TopicId, index: i32, state: PartitionState) {
        self.record(Record::Partition(record::Partition { topic, index: index as u32, state }));
    }

    fn change_partitions_on(
        &mut self,
        broker: BrokerId,
        context: Context,
        edit: impl Fn(&mut Change),
    ) {
        let image = self.image.clone();
        for topic in image.topics() {
            let mut rules = None;
            for (index, old) in (0..).zip(&topic.partitions) {
                if old.replicas.contains(&broker) {
                    let rules = *rules.get_or_insert_with(|| context.rules(&image, topic));
                    let mut change = Change::new(&image, old, rules);
                    edit(&mut change);
                    if let Some(state) = change.finish() {
                        self.set_partition(topic.id, index, state);
                    }
                }
            }
        }
    }

    fn change_partition(
        &mut self,
        name: &PartitionName,
        context: Context,
        edit: impl FnOnce(&mut Change) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let topic =
            self.image.topic_named(&name.topic).ok_or_else(|| unknown_topic(&name.topic))?;
        let old = topic.partition(name.index).ok_or_else(|| {
            let message = format!("Topic '{}' has no partition {}.", name.topic, name.index);
            Refusal::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, message)
        })?;
        let mut change = Change::new(&self.image, old, context.rules(&self.image, topic));
        edit(&mut change)?;
        if let Some(state) = change.finish() {
            self.set_partition(topic.id, name.index, state);
        }
        Ok(())
    }

    fn add_partitions(&mut self, topic: TopicId, first: u32, states: Vec<PartitionState>) {
        for (index, state) in (first..).zip(states) {
            self.record(Record::Partition(record::Partition { topic, index, state }));
        }
    }
}

fn check_request_size(count: usize, of: &str) -> Result<(), Refusal> {
    if count <= MAX_CHANGES_PER_REQUEST {
        return Ok(());
    }
    let message = format!(
        "One request can change at most {MAX_CHANGES_PER_REQUEST} {of}, and this one asks for \
         {count}. Split it into several requests."
    );
    Err(Refusal::new(ErrorCode::POLICY_VIOLATION, message))
}

fn unknown_topic(name: &str) -> Refusal {
    Refusal::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, format!("Topic '{name}' does not exist."))
}
