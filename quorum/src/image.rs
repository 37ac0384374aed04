//! The cluster's metadata at one point of the log.

use std::{collections::BTreeMap, ops::Bound, sync::Arc};

use corelane_protocol::{BrokerId, Str, TopicId, Uuid};
use imbl::{OrdMap, Vector};

use crate::{
    FormatError, Levels, Member,
    acl::Acls,
    client_quota::ClientQuotas,
    consensus::check_members,
    record::{self, Broker, PartitionState, Record},
    scram::ScramUsers,
    settings::{Configs, Owner},
    topic_name::collision_key,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    pub id: TopicId,
    pub name: Str,
    /// Only the settings that were set on the topic itself.
    pub configs: Arc<BTreeMap<String, String>>,
    /// An unchanged partition keeps its `Arc` from one image to the next.
    pub partitions: Vector<Arc<PartitionState>>,
}

impl Topic {
    pub fn partition(&self, index: i32) -> Option<&PartitionState> {
        self.partitions.get(usize::try_from(index).ok()?).map(Arc::as_ref)
    }
}

/// Cheap to clone. Successive images share whatever did not change between them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    version: u64,
    cluster_id: Uuid,
    format_level: u16,
    next_producer_id: i64,
    scram: ScramUsers,
    partition_count: usize,
    client_quotas: ClientQuotas,
    members: Arc<[Member]>,
    acls: Acls,
    brokers: OrdMap<BrokerId, Arc<Broker>>,
    settings: OrdMap<Owner, Arc<Configs>>,
    topics: OrdMap<TopicId, Arc<Topic>>,
    ids_by_name: OrdMap<Str, TopicId>,
    ids_by_collision_key: OrdMap<String, TopicId>,
}

impl Image {
    /// A cluster without brokers or topics.
    pub fn empty(cluster_id: Uuid) -> Self {
        Self {
            version: 0,
            cluster_id,
            format_level: Levels::KNOWN.oldest,
            next_producer_id: 0,
            scram: ScramUsers::default(),
            partition_count: 0,
            client_quotas: ClientQuotas::default(),
            members: Arc::default(),
            acls: Acls::default(),
            brokers: OrdMap::new(),
            settings: OrdMap::new(),
            topics: OrdMap::new(),
            ids_by_name: OrdMap::new(),
            ids_by_collision_key: OrdMap::new(),
        }
    }

    /// The index of the last log entry that this image includes.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn cluster_id(&self) -> Uuid {
        self.cluster_id
    }

    /// No node may write what needs a higher one, to the metadata log or to an internal topic.
    pub fn format_level(&self) -> u16 {
        self.format_level
    }

    /// The lowest producer id that no broker has been given.
    pub fn next_producer_id(&self) -> i64 {
        self.next_producer_id
    }

    pub fn scram(&self) -> &ScramUsers {
        &self.scram
    }

    pub fn partition_count(&self) -> usize {
        self.partition_count
    }

    pub fn client_quotas(&self) -> &ClientQuotas {
        &self.client_quotas
    }

    /// The voters of the quorum, and the nodes that are catching up to replace one.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    pub fn acls(&self) -> &Acls {
        &self.acls
    }

    /// Every registered broker, fenced or not, in order of id.
    pub fn brokers(&self) -> impl Iterator<Item = &Arc<Broker>> {
        self.brokers.values()
    }

    pub fn broker(&self, id: BrokerId) -> Option<&Arc<Broker>> {
        self.brokers.get(&id)
    }

    /// `None` if there are none. Each change gives a new `Arc`, even one to equal values.
    pub fn settings(&self, owner: &Owner) -> Option<&Arc<Configs>> {
        self.settings.get(owner)
    }

    pub fn settings_owners(&self) -> impl ExactSizeIterator<Item = &Owner> {
        self.settings.keys()
    }

    /// Every topic, in order of name.
    pub fn topics(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.ids_by_name.values().map(|id| &self.topics[id])
    }

    /// The topics whose name is `first` or sorts after it, in order of name.
    pub fn topics_from(&self, first: &str) -> impl Iterator<Item = &Arc<Topic>> {
        let names = (Bound::Included(Str::from(first)), Bound::Unbounded);
        self.ids_by_name.range::<_, Str>(names).map(|(_, id)| &self.topics[id])
    }

    pub fn topic(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.topics.get(&id)
    }

    pub fn topic_named(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topic(*self.ids_by_name.get(name)?)
    }

    /// The topic whose name equals `name` once `.` and `_` count as the same.
    pub(crate) fn topic_colliding_with(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topic(*self.ids_by_collision_key.get(&collision_key(name)?)?)
    }

    /// The topics that were created, changed or deleted since `older`.
    pub fn changed_topics(&self, older: &Image) -> Vec<TopicId> {
        let mut changed = Vec::new();
        if self.topics.ptr_eq(&older.topics) {
            return changed;
        }
        // `OrdMap::diff` would skip the shared parts, but in imbl 6.1 it names wrong keys.
        let mut old = older.topics.iter().peekable();
        for (id, topic) in &self.topics {
            while let Some((deleted, _)) = old.next_if(|(old_id, _)| *old_id < id) {
                changed.push(*deleted);
            }
            // Equal pointers settle this without a look at the partitions.
            if old.next_if(|(old_id, _)| *old_id == id).is_none_or(|(_, was)| was != topic) {
                changed.push(*id);
            }
        }
        changed.extend(old.map(|(deleted, _)| *deleted));
        changed
    }

    /// The image after the log entry at `version`, which holds `records`.
    pub fn after(&self, version: u64, records: Vec<Record>) -> Result<Image, FormatError> {
        let mut next = Image { version, ..self.clone() };
        records.into_iter().try_for_each(|record| next.replay(record))?;
        Ok(next)
    }

    /// The only writer: the same code runs on the leader, on followers and after a restart.
    pub(crate) fn replay(&mut self, record: Record) -> Result<(), FormatError> {
        match record {
            Record::Cluster(cluster) => {
                (self.cluster_id, self.format_level) = (cluster.id, cluster.format_level);
            }
            Record::Broker(broker) => drop(self.brokers.insert(broker.id, Arc::new(broker))),
            Record::BrokerRemoved(removed) => drop(self.brokers.remove(&removed.id)),
            Record::TopicCreated(created) => self.add_topic(created)?,
            Record::TopicConfigs(set) => self.topic_mut(set.id)?.configs = Arc::new(set.configs),
            Record::Settings(set) if set.configs.is_empty() => {
                drop(self.settings.remove(&set.owner))
            }
            Record::Settings(set) => drop(self.settings.insert(set.owner, Arc::new(set.configs))),
            Record::TopicDeleted(deleted) => self.remove_topic(deleted.id)?,
            Record::Partition(partition) => self.set_partition(partition)?,
            Record::AclAdded(acl) => self.acls.insert(acl),
            Record::AclRemoved(acl) => self.acls.remove(&acl),
            Record::ClientQuota(change) => self.client_quotas.apply(change),
            Record::ScramChange(change) => self.scram.change(change),
            Record::ScramReset(reset) => self.scram = reset.into(),
            Record::ProducerIds(ids) => self.next_producer_id = ids.next,
            Record::Quorum(quorum) => {
                check_members(&quorum.members)?;
                self.members = quorum.members.into();
            }
        }
        Ok(())
    }

    /// The records that rebuild this image from nothing, except for its members.
    pub(crate) fn to_records(&self) -> Vec<Record> {
        let cluster = record::Cluster { id: self.cluster_id, format_level: self.format_level };
        let producer_ids = record::ProducerIds { next: self.next_producer_id };
        let mut records = vec![Record::Cluster(cluster), Record::ProducerIds(producer_ids)];
        records.extend(self.client_quotas.to_changes().map(Record::ClientQuota));
        records.extend(self.brokers().map(|broker| Record::Broker(Broker::clone(broker))));
        records.extend(self.settings.iter().map(|(owner, configs)| {
            Record::Settings(record::Settings {
                owner: owner.clone(),
                configs: (**configs).clone(),
            })
        }));
        records.extend(self.acls.iter().cloned().map(Record::AclAdded));
        if self.scram != ScramUsers::default() {
            records.push(Record::ScramReset(self.scram.to_reset()));
        }
        for topic in self.topics() {
            let (id, name, configs) = (topic.id, topic.name.to_string(), (*topic.configs).clone());
            records.push(Record::TopicCreated(record::TopicCreated { id, name }));
            records.push(Record::TopicConfigs(record::TopicConfigs { id, configs }));
            records.extend((0..).zip(&topic.partitions).map(|(index, state)| {
                Record::Partition(record::Partition { topic: id, index, state: (**state).clone() })
            }));
        }
        records
    }

    fn topic_mut(&mut self, id: TopicId) -> Result<&mut Topic, FormatError> {
        self.topics.get_mut(&id).map(Arc::make_mut).ok_or_else(|| unknown_topic(id))
    }

    fn add_topic(&mut self, created: record::TopicCreated) -> Result<(), FormatError> {
        let (id, name) = (created.id, Str::from(created.name));
        if self.topics.contains_key(&id) || self.ids_by_name.contains_key(&name) {
            return Err(FormatError::Invalid(format!("topic {name} ({id}) is created twice")));
        }
        self.ids_by_collision_key.extend(collision_key(&name).map(|key| (key, id)));
        self.ids_by_name.insert(name.clone(), id);
        let topic = Topic { id, name, configs: Arc::default(), partitions: Vector::new() };
        self.topics.insert(id, Arc::new(topic));
        Ok(())
    }

    fn remove_topic(&mut self, id: TopicId) -> Result<(), FormatError> {
        let topic = self.topics.remove(&id).ok_or_else(|| unknown_topic(id))?;
        self.ids_by_name.remove(&topic.name);
        if let Some(key) = collision_key(&topic.name) {
            self.ids_by_collision_key.remove(&key);
        }
        self.partition_count -= topic.partitions.len();
        Ok(())
    }

    fn set_partition(&mut self, partition: record::Partition) -> Result<(), FormatError> {
        let record::Partition { topic, index, state } = partition;
        let partitions = &mut self.topic_mut(topic)?.partitions;
        if index as usize == partitions.len() {
            partitions.push_back(Arc::new(state));
            self.partition_count += 1;
            return Ok(());
        }
        let gap = || FormatError::Invalid(format!("partition {index} of {topic} follows a gap"));
        *partitions.get_mut(index as usize).ok_or_else(gap)? = Arc::new(state);
        Ok(())
    }
}

fn unknown_topic(id: TopicId) -> FormatError {
    FormatError::Invalid(format!("a record names the unknown topic {id}"))
}
