//! Runs the members of one group, and checks what they print: lines of a time in microseconds, a
//! verb, and a partition or a value.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;
use std::time::SystemTime;

use kafka_protocol::messages::*;

use crate::harness::*;

pub const PARTITIONS: usize = 6;

/// Starts the nodes, set to rebalance promptly.
pub fn started(mut cluster: Cluster) -> Cluster {
    cluster.set("group.initial.rebalance.delay.ms", 0);
    cluster.set("group.consumer.min.heartbeat.interval.ms", 100);
    cluster.set("group.consumer.heartbeat.interval.ms", 100);
    if against_kafka() && cluster.brokers().count() < 3 {
        cluster.set("offsets.topic.replication.factor", 1);
    }
    cluster.start();
    cluster
}

pub fn one_node() -> Cluster {
    started(Cluster::of(&[Roles::Combined]))
}

/// A client library, with its settings.
#[derive(Clone, Copy)]
pub enum Kind<'a> {
    Java(&'a str),
    Librdkafka(&'a str),
    Kafkajs,
}

struct Member {
    program: Box<dyn Program>,
    has_left: bool,
}

#[derive(Debug)]
struct Event {
    time_us: u128,
    member: usize,
    verb: String,
    what: String,
}

pub struct Group {
    pub name: String,
    pub topics: Vec<Topic>,
    /// A topic, or a regular expression that starts with `^`.
    pub subscription: String,
    members: Vec<Member>,
    written: usize,
}

impl Group {
    /// A group without members, and a new topic for it.
    pub fn new(cluster: &Cluster) -> Self {
        let topic = cluster.replicated_topic(PARTITIONS as i32);
        let (name, subscription) = (format!("readers-of-{}", topic.name), topic.name.clone());
        Self { name, topics: vec![topic], subscription, members: Vec::new(), written: 0 }
    }

    /// Starts a member, and returns its number.
    pub fn join(&mut self, cluster: &Cluster, kind: Kind) -> usize {
        let (name, subscription, servers) = (&self.name, &self.subscription, cluster.servers());
        let arguments = |settings: &str| {
            let is_classic = !settings.contains("group.protocol=consumer");
            let heartbeat = if is_classic { "heartbeat.interval.ms=100" } else { "" };
            format!(
                "{subscription} bootstrap.servers={servers} group.id={name} \
                 auto.offset.reset=earliest {heartbeat} {settings}"
            )
        };
        let program: Box<dyn Program> = match kind {
            Kind::Java(settings) => {
                let arguments = arguments(settings) + " fetch.max.wait.ms=50";
                Box::new(Hosted::start("GroupMember", &arguments))
            }
            Kind::Librdkafka(settings) => {
                let arguments = arguments(settings) + " fetch.wait.max.ms=50";
                Box::new(Standalone::python("group_member.py", &arguments))
            }
            Kind::Kafkajs => {
                let arguments = format!("{servers} {subscription} {name}");
                Box::new(Standalone::node("group_member.js", &arguments))
            }
        };
        self.members.push(Member { program, has_left: false });
        self.members.len() - 1
    }

    #[track_caller]
    pub fn leave(&mut self, member: usize) {
        self.members[member].program.stop();
        self.members[member].has_left = true;
    }

    /// Waits until the members share the partitions evenly, then has them read a new record from
    /// each. No partition may ever have had two owners, and no record two readers.
    #[track_caller]
    pub fn settle_and_read(&mut self, cluster: &Cluster) {
        let partitions = self.topics.len() * PARTITIONS;
        wait_until("the members share the partitions evenly", || {
            self.assert_running();
            let shares: Vec<_> =
                self.present().into_iter().map(|it| self.owned_by(it).len()).collect();
            shares.iter().all(|share| share * shares.len() == partitions)
        });
        self.write(cluster);
        wait_until("the members read the new records", || {
            self.assert_running();
            self.read().len() >= self.written
        });
        assert_eq!(self.read(), (0..self.written).collect::<Vec<_>>());
        self.owners();
    }

    /// Adds one record to each partition.
    pub fn write(&mut self, cluster: &Cluster) {
        for topic in &self.topics {
            for index in 0..PARTITIONS {
                cluster.append(topic, index as i32, &Batch::of([self.written.to_string()]));
                self.written += 1;
            }
        }
    }

    fn present(&self) -> Vec<usize> {
        (0..self.members.len()).filter(|&number| !self.members[number].has_left).collect()
    }

    fn assert_running(&mut self) {
        self.present().into_iter().for_each(|number| self.members[number].program.assert_running());
    }

    pub fn owned_by(&self, member: usize) -> BTreeSet<String> {
        self.owners().into_iter().filter(|(_, owner)| *owner == member).map(|(it, _)| it).collect()
    }

    /// How often a member has given up a partition.
    pub fn yields(&self, member: usize) -> usize {
        self.events().iter().filter(|it| it.member == member && it.verb == "yields").count()
    }

    fn owners(&self) -> BTreeMap<String, usize> {
        // A member's file may gain a line while the next one is read, so the newest lines wait.
        let horizon = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros();
        let mut owners = BTreeMap::new();
        for event in self.events().into_iter().filter(|event| event.time_us < horizon) {
            match event.verb.as_str() {
                "gains" => {
                    assert_eq!(owners.insert(event.what.clone(), event.member), None, "{event:?}")
                }
                "yields" => assert_eq!(owners.remove(&event.what), Some(event.member), "{event:?}"),
                "reads" => {}
                _ => panic!("a live member was thrown out: {event:?}"),
            }
        }
        owners
    }

    fn read(&self) -> Vec<usize> {
        let reads = self.events().into_iter().filter(|event| event.verb == "reads");
        let mut numbers: Vec<_> = reads.map(|event| event.what.parse().unwrap()).collect();
        numbers.sort_unstable();
        numbers
    }

    fn events(&self) -> Vec<Event> {
        let mut events = Vec::new();
        for (member, it) in self.members.iter().enumerate() {
            for line in it.program.lines() {
                let [time, verb, what] = line.split(' ').collect::<Vec<_>>().try_into().unwrap();
                let (time_us, verb, what) = (time.parse().unwrap(), verb.to_owned(), what.into());
                events.push(Event { time_us, member, verb, what });
            }
        }
        events.sort_by_key(|event| event.time_us);
        events
    }

    /// The offsets committed for the first topic, by partition.
    pub fn committed(&self, cluster: &Cluster) -> Vec<i64> {
        let topic = offset_fetch_request::OffsetFetchRequestTopic::default()
            .with_name(self.topics[0].wire_name())
            .with_partition_indexes((0..PARTITIONS as i32).collect());
        let request = OffsetFetchRequest::default()
            .with_group_id(GroupId(text(&self.name)))
            .with_topics(Some(vec![topic]));
        let mut reply = OffsetFetchResponse::default();
        wait_until("the coordinator has loaded", || {
            reply = cluster[self.coordinator(cluster)].client().call(7, &request);
            reply.error_code == NONE
        });
        let mut partitions = only(reply.topics).partitions;
        partitions.sort_by_key(|partition| partition.partition_index);
        partitions.iter().map(|partition| partition.committed_offset).collect()
    }

    pub fn coordinator(&self, cluster: &Cluster) -> i32 {
        let request = FindCoordinatorRequest::default().with_key(text(&self.name));
        let mut id = -1;
        wait_until("the group has a live coordinator", || {
            id = cluster.client().call(3, &request).node_id.0;
            id >= 0 && cluster[id].is_up()
        });
        id
    }

    /// `classic` or `consumer`.
    pub fn protocol(&self, cluster: &Cluster) -> String {
        let listed =
            cluster[self.coordinator(cluster)].client().call(5, &ListGroupsRequest::default());
        let own = listed.groups.into_iter().filter(|group| *group.group_id == *self.name);
        only(own).group_type.to_lowercase()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if thread::panicking() {
            for Event { time_us, member, verb, what, .. } in self.events() {
                eprintln!("{time_us}: member {member} {verb} {what}");
            }
        }
    }
}
