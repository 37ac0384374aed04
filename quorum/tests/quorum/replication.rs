use std::collections::{BTreeMap, VecDeque};

use corelane_protocol::ErrorCode;
use corelane_quorum::*;

use crate::{CLUSTER, creation, member, propose, registration};

/// A node, the content of its file, and the writes that the file has yet to get.
struct Peer {
    node: Node,
    file: Vec<u8>,
    unwritten: VecDeque<Output>,
}

impl Peer {
    fn start(index: usize, file: Vec<u8>, seed: u64) -> Self {
        let stored = log_file::recover(&file).unwrap().stored;
        let node = Node::new(member(index as i32).id, stored, seed).unwrap();
        Self { node, file, unwritten: VecDeque::new() }
    }

    fn take_output(&mut self) -> Vec<Message> {
        let Some(mut output) = self.node.output().unwrap() else { return Vec::new() };
        let messages = std::mem::take(&mut output.send_now);
        self.unwritten.push_back(output);
        messages
    }

    fn finish_write(&mut self) -> Vec<Message> {
        let Some(output) = self.unwritten.pop_front() else { return Vec::new() };
        let end = self.file.len() as u64;
        match &output.write {
            Write::Nothing => {}
            Write::Append { append, .. } => {
                self.file.extend(log_file::encode_append(append, end, end))
            }
            Write::Replace(stored) => self.file = log_file::encode(stored),
        }
        self.node.written(output.id);
        output.send_after_write
    }
}

/// Three voters on a network that reorders, with disks that lag.
struct Cluster {
    peers: Vec<Peer>,
    network: Vec<Message>,
    cut_off: Option<usize>,
    rng: fastrand::Rng,
    asked: Vec<(usize, Receipt, String)>,
    acknowledged: Vec<String>,
    images: BTreeMap<u64, Image>,
}

impl Cluster {
    fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let file = log_file::encode(&Stored::founding(CLUSTER, (0..3).map(member).collect()));
        let peers = (0..3).map(|index| Peer::start(index, file.clone(), rng.u64(..))).collect();
        let (network, asked, acknowledged, images) = Default::default();
        Self { peers, network, cut_off: None, rng, asked, acknowledged, images }
    }

    fn step(&mut self) {
        let index = self.rng.usize(..3);
        let peer = &mut self.peers[index];
        if self.rng.u8(..5) == 0 {
            peer.node.tick();
        }
        let mut sent = peer.take_output();
        while !peer.unwritten.is_empty() && self.rng.u8(..3) > 0 {
            sent.extend(peer.finish_write());
        }
        if self.cut_off != Some(index) {
            self.network.extend(sent);
        }
        let image = peer.node.image();
        assert_eq!(self.images.entry(image.version()).or_insert_with(|| image.clone()), image);
        while !self.network.is_empty() && self.rng.u8(..4) > 0 {
            let message = self.network.swap_remove(self.rng.usize(..self.network.len()));
            let to = message.recipient().0 as usize;
            if self.cut_off != Some(to) {
                self.peers[to].node.step(unseal(&seal(&message)).unwrap()).unwrap();
            }
        }
        self.asked.retain(|(index, receipt, name)| {
            let fate = self.peers[*index].node.fate(*receipt);
            self.acknowledged.extend((fate == Fate::Committed).then(|| name.clone()));
            fate == Fate::Pending
        });
    }

    fn create_topic_on(&mut self, index: usize) {
        let (node, name) = (&mut self.peers[index].node, self.rng.u64(..).to_string());
        if let Err(refusal) = propose(node, &registration(0, 1, None), &mut self.rng) {
            return assert_eq!(refusal.code, ErrorCode::NOT_CONTROLLER);
        }
        let request = creation(vec![NewTopic::with_defaults(&name)]);
        let (_, receipt) = propose(node, &request, &mut self.rng).unwrap();
        self.asked.push((index, receipt, name));
    }

    fn disturb(&mut self) {
        let index = self.rng.usize(..3);
        let peer = &mut self.peers[index];
        match self.rng.u8(..40) {
            0 => self.cut_off = Some(index),
            1 => self.cut_off = None,
            2 => *peer = Peer::start(index, peer.file.clone(), self.rng.u64(..)),
            3..8 if peer.unwritten.is_empty() && peer.node.compact() => {
                peer.file = log_file::encode(peer.node.stored());
            }
            _ => self.create_topic_on(index),
        }
    }

    fn run(seed: u64) -> Self {
        let mut cluster = Self::new(seed);
        for _ in 0..200 {
            (0..40).for_each(|_| cluster.step());
            cluster.disturb();
        }
        cluster.cut_off = None;
        (0..4000).for_each(|_| cluster.step());
        cluster
    }
}

#[test]
fn three_voters_agree_and_keep_every_acknowledged_topic_through_crashes_and_partitions() {
    let mut acknowledged = 0;
    for seed in 0..20 {
        let cluster = Cluster::run(seed);

        let first = &cluster.peers[0].node;
        for Peer { node, .. } in &cluster.peers {
            assert!(node.leader().is_some(), "seed {seed}");
            assert_eq!(node.image().version(), first.image().version(), "seed {seed}");
        }
        for name in &cluster.acknowledged {
            assert!(first.image().topic_named(name).is_some(), "seed {seed} lost {name}");
        }
        acknowledged += cluster.acknowledged.len();
    }
    assert!(acknowledged > 200, "only {acknowledged} topics were acknowledged");
}

#[test]
fn a_follower_that_restarts_from_an_older_file_catches_up_under_the_same_leader() {
    for seed in 0..8 {
        let mut cluster = Cluster::new(seed);
        let settle = |cluster: &mut Cluster| (0..2000).for_each(|_| cluster.step());
        settle(&mut cluster);
        // The backup ends in entries that never commit, and that later ones replace.
        let first = cluster.peers.iter().position(|peer| peer.node.leads()).unwrap();
        cluster.cut_off = Some(first);
        (0..seed).for_each(|_| cluster.create_topic_on(first));
        settle(&mut cluster);
        let backup = cluster.peers[first].file.clone();
        cluster.cut_off = None;
        settle(&mut cluster);
        let leader = cluster.peers.iter().position(|peer| peer.node.leads()).unwrap();
        (0..3).for_each(|_| cluster.create_topic_on(leader));
        settle(&mut cluster);

        cluster.peers[first] = Peer::start(first, backup, seed);
        settle(&mut cluster);

        assert!(cluster.peers[leader].node.leads() && leader != first, "seed {seed}");
        assert_eq!(cluster.peers[first].node.image(), cluster.peers[leader].node.image());
    }
}

#[test]
fn one_seed_gives_one_history() {
    let files =
        |seed| Cluster::run(seed).peers.into_iter().map(|peer| peer.file).collect::<Vec<_>>();

    assert!(files(1) == files(1));
    assert!(files(1) != files(2));
}

#[test]
fn a_lone_voter_leads_at_once_and_commits_with_its_first_sync() {
    let file = log_file::encode(&Stored::founding(CLUSTER, vec![member(0)]));
    let mut peer = Peer::start(0, file, 1);
    let mut rng = fastrand::Rng::with_seed(1);

    let (_, receipt) = propose(&mut peer.node, &registration(0, 1, None), &mut rng).unwrap();
    peer.take_output();
    assert!(matches!(peer.unwritten[0].write, Write::Append { must_sync: true, .. }));
    assert_eq!((peer.node.fate(receipt), peer.node.image().brokers().count()), (Fate::Pending, 0));
    peer.finish_write();
    peer.take_output();

    assert!(matches!(peer.unwritten[0].write, Write::Append { must_sync: false, .. }));
    assert_eq!(
        (peer.node.fate(receipt), peer.node.image().brokers().count()),
        (Fate::Committed, 1)
    );
    assert!(!peer.node.needs_ticks());
}
