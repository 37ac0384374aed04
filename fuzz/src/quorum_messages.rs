//! What controllers say to each other. Each part of the input is a byte that picks one of three
//! voters, and a sealed frame for it without its checksum.

use std::cell::Cell;

use corelane_protocol::{BrokerId, LeaderEpoch, Uuid};
use corelane_quorum::{
    Context, Election, Entry, IsrChange, Member, MemberId, Message, MorePartitions, NewTopic, Node,
    PartitionName, Reassignment, Registration, ReplicaCondition, ReplicaReport, Request, Snapshot,
    Stored, TopicRef, TopicRules, Transition,
    acl::{Acl, Operation, PatternType, Permission, ResourceType},
    client_quota::{Entity, Measure, Part, QuotaChange, Rate},
    peer::{Frame, Hello},
    scram::{ScramChange, ScramCredential, ScramHash},
    seal,
    settings::{Edit, Owner, Resource, SettingsChange},
    unseal,
};

use crate::target::{Target, joined, parts, with_checksum};

/// One request may create 10,000 partitions.
pub const TARGET: Target = Target { name: "quorum_messages", run, seeds, max_mib: 128 };

const CLUSTER: Uuid = Uuid([7; 16]);
const FIRST_TOPIC: Uuid = Uuid(1_u128.to_be_bytes());
/// Two brokers and a topic.
const FIRST_REQUESTS: usize = 3;
/// Sound voters fall silent long before. A forged message may set off an argument without end.
const MAX_ROUNDS: usize = 20;

/// Three voters on a network that loses nothing.
pub struct Trio {
    pub nodes: [Node; 3],
    topics: Cell<u128>,
    /// Stopping with a message is the answer to records that cannot be replayed.
    has_stopped: bool,
    delivered: Vec<Message>,
}

impl Trio {
    pub fn member(node: usize) -> Member {
        let id = MemberId { node: BrokerId(node as i32), directory: Uuid([node as u8; 16]) };
        Member { id, votes: true, endpoints: Vec::new() }
    }

    /// The first node leads.
    pub fn elected() -> Self {
        let stored = Stored::founding(CLUSTER, (0..3).map(Self::member).collect());
        let node = |node| Node::new(Self::member(node).id, stored.clone(), 1).expect("a sound log");
        let nodes = [0, 1, 2].map(node);
        let mut trio =
            Self { nodes, topics: Cell::new(0), has_stopped: false, delivered: Vec::new() };
        trio.nodes[0].campaign();
        trio.settle();
        trio
    }

    fn serving() -> Self {
        let mut trio = Self::elected();
        requests()[..FIRST_REQUESTS].iter().for_each(|request| trio.propose(0, request));
        trio.settle();
        trio
    }

    pub fn propose(&mut self, node: usize, request: &Request) {
        let context = Context {
            default_partitions: 2,
            default_replication_factor: 2,
            new_topic_id: &|| {
                self.topics.update(|count| count + 1);
                Uuid(self.topics.get().to_be_bytes())
            },
            check_topic_configs: &|_| Ok(()),
            check_group_configs: &|_| Ok(()),
            topic_rules: &|_, _| TopicRules {
                min_insync_replicas: 2,
                allows_unclean_election: false,
            },
            is_in_touch: &|_| true,
        };
        self.nodes[node].propose(request, context).ok();
    }

    pub fn settle(&mut self) {
        for _ in 0..MAX_ROUNDS {
            let mut sent = Vec::new();
            for node in &mut self.nodes {
                while let Some(output) = node.output().transpose() {
                    let Ok(output) = output else { return self.has_stopped = true };
                    node.written(output.id);
                    sent.extend(output.send_now.into_iter().chain(output.send_after_write));
                }
            }
            if sent.is_empty() {
                return;
            }
            for message in sent {
                if let Some(node) = self.nodes.get_mut(message.recipient().0 as usize) {
                    node.step(message.clone()).ok();
                    self.delivered.push(message);
                }
            }
        }
    }
}

fn run(input: &[u8]) {
    let mut trio = Trio::serving();
    for part in parts(input).into_iter().take(8) {
        let Some((&choice, frame)) = part.split_first() else { continue };
        let (node, sealed) = (usize::from(choice) % 3, with_checksum(frame));
        unseal::<Hello>(&sealed).ok();
        let Ok(frame) = unseal::<Frame>(&sealed) else { continue };
        assert_eq!(unseal(&seal(&frame)).as_ref(), Ok(&frame));
        match frame {
            Frame::Raft(message) => drop(trio.nodes[node].step(message)),
            Frame::Feed(message) => drop(trio.nodes[node].follow(message)),
            Frame::Ask { request, .. } => trio.propose(node, &request),
            Frame::Seed(mut snapshot) => {
                mend_snapshot(&mut snapshot);
                snapshot.image().ok();
            }
            Frame::Status { status, .. } => {
                drop(trio.nodes[node].feed(Trio::member(3).id, status.position))
            }
            _ => {}
        }
        (0..choice / 32).for_each(|_| trio.nodes.iter_mut().for_each(Node::tick));
        trio.settle();
        if trio.has_stopped {
            return;
        }
    }
    for (index, node) in trio.nodes.iter().enumerate() {
        let restarted = Node::new(Trio::member(index).id, node.stored().clone(), 1);
        assert_eq!(restarted.expect("a node can start from what it stored").image(), node.image());
    }
}

pub fn mend_snapshot(snapshot: &mut Snapshot) {
    snapshot.data = with_checksum(snapshot.data.get(4..).unwrap_or_default());
}

pub fn mend_entry(entry: &mut Entry) {
    entry.data = entry.data.get(4..).map(with_checksum).unwrap_or_default();
}

/// Each holds after those before it, and after just the first three.
pub fn requests() -> Vec<Request> {
    let register = |id| {
        Request::RegisterBroker(Registration {
            cluster_id: CLUSTER,
            id: BrokerId(id),
            incarnation: Uuid([id as u8; 16]),
            endpoints: Vec::new(),
            rack: Some("r".into()),
            directories: vec![Uuid::ZERO],
            may_have_lost_data: false,
            missing: Vec::new(),
            skips_fence: true,
            stopped_at: None,
        })
    };
    let create = |name| Request::CreateTopics {
        topics: vec![NewTopic::with_defaults(name)],
        validate_only: false,
    };
    let partition = PartitionName { topic: "t".into(), index: 0 };
    let (broker, broker_epoch, topic) = (BrokerId(0), 3, FIRST_TOPIC);
    let isr = |index| IsrChange {
        topic,
        index,
        leader_epoch: LeaderEpoch(0),
        partition_epoch: 0,
        isr: vec![(broker, broker_epoch)],
    };
    let report = ReplicaReport { topic, index: 0, condition: ReplicaCondition::Failed };
    let more = MorePartitions { name: "t".into(), total: 3, assignments: Some(vec![vec![1, 0]]) };
    let reassignment = Reassignment { partition: partition.clone(), replicas: Some(vec![1]) };
    vec![
        register(0),
        register(1),
        create("t"),
        create("u"),
        Request::AlterIsr { broker, broker_epoch, changes: vec![isr(0), isr(1)] },
        Request::ReportReplicas { broker, broker_epoch, replicas: vec![report] },
        Request::AllocateProducerIds { broker, broker_epoch },
        Request::CreatePartitions { topics: vec![more], validate_only: false },
        Request::Reassign { moves: vec![reassignment], may_change_width: true },
        Request::ChangeBroker { broker, broker_epoch, transition: Transition::Fence },
        Request::ElectLeaders { election: Election::Unclean, partitions: Some(vec![partition]) },
        Request::UnregisterBroker(broker),
        Request::DeleteTopics(vec![TopicRef::Id(topic)]),
        Request::RenewMember { member: Trio::member(1), is_caught_up: true },
        Request::RemoveVoter(Trio::member(2).id),
        Request::AddVoter(Trio::member(3)),
    ]
}

/// The requests that are about neither topics nor nodes.
pub fn rule_requests() -> Vec<Request> {
    let acl = Acl {
        resource_type: ResourceType::Topic,
        pattern_type: PatternType::Prefixed,
        name: "t".into(),
        principal: "User:a".into(),
        host: "*".into(),
        operation: Operation::Write,
        permission: Permission::Deny,
    };
    let entity =
        Entity { user: Part::Named("a".into()), client_id: Part::Default, ip: Part::Absent };
    let quota =
        QuotaChange { entity, rates: [(Measure::ProducedBytes, Some(Rate::new(1.0)))].into() };
    let credential = ScramCredential {
        iterations: 4096,
        salt: vec![1],
        stored_key: vec![2],
        server_key: vec![3],
    };
    let user =
        ScramChange { user: "a".into(), hash: ScramHash::Sha512, credential: Some(credential) };
    let edits = vec![("a".into(), Edit::Append { items: "b".into(), inherited: "c".into() })];
    let resource = Resource::Other(Owner::Group("g".into()));
    let change = SettingsChange { resource, replaces_all: false, edits };
    vec![
        Request::CreateAcls(vec![acl]),
        Request::AlterClientQuotas(vec![quota]),
        Request::AlterScram(vec![user]),
        Request::ChangeSettings { changes: vec![change], validate_only: false },
    ]
}

fn seeds() -> Vec<Vec<u8>> {
    let part = |node: i32, frame: Frame| [&[node as u8], &seal(&frame)[4..]].concat();
    let mut trio = Trio::serving();
    trio.delivered.clear();
    trio.propose(0, &requests()[FIRST_REQUESTS]);
    trio.nodes[0].ping();
    trio.settle();
    trio.nodes[0].hand_over(Trio::member(1).id);
    trio.settle();
    trio.nodes[1].compact();
    let (snapshot, _) = trio.nodes[1].feed(Trio::member(2).id, 1).expect("it is ahead");
    let others = [Frame::Feed(snapshot), Frame::Seed(trio.nodes[1].stored().snapshot.clone())];

    let messages = trio.delivered.into_iter().map(|it| part(it.recipient().0, Frame::Raft(it)));
    let asks = [requests(), rule_requests()]
        .concat()
        .into_iter()
        .map(|request| part(0, Frame::Ask { id: 1, request }));
    let mut seeds: Vec<_> =
        messages.chain(asks).chain(others.map(|frame| part(2, frame))).collect();
    seeds.extend(Vec::from_iter(seeds.chunks(3).map(|run| joined(run.to_vec()))));
    seeds
}
