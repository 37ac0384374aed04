//! What a member keeps on disk. These types are stored, so their fields are frozen.

use std::collections::BTreeSet;

use corelane_protocol::{BrokerId, TopicId, Uuid, crc32c};
use raft::eraftpb;
use rkyv::{Archive, Deserialize, Serialize};

use crate::{
    Endpoint, FormatError, Image, Record,
    archived::{AsBrokerId, AsUuid},
    record,
    scram::ScramUsers,
    seal, unseal,
};

/// A node that comes back with an empty disk has a new directory id, and so is a new member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize)]
pub struct MemberId {
    #[rkyv(with = AsBrokerId)]
    pub node: BrokerId,
    #[rkyv(with = AsUuid)]
    pub directory: Uuid,
}

impl MemberId {
    /// Holds the node id in its upper half, plus one because raft-rs reserves zero.
    pub(super) fn raft_id(self) -> u64 {
        (self.node.0 as u64 + 1) << 32 | u64::from(crc32c(&self.directory.0))
    }

    pub(super) fn node_of(raft_id: u64) -> BrokerId {
        BrokerId(((raft_id >> 32) as i32).wrapping_sub(1))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Member {
    pub id: MemberId,
    /// A member without a vote is still catching up.
    pub votes: bool,
    pub endpoints: Vec<Endpoint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct HardState {
    pub term: u64,
    /// The raft id that got this member's vote in `term`, or zero.
    pub vote: u64,
    pub commit: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Entry {
    pub index: u64,
    pub term: u64,
    /// Sealed records, which take effect together. Empty in the entry that opens a term.
    pub data: Vec<u8>,
}

impl From<&eraftpb::Entry> for Entry {
    fn from(entry: &eraftpb::Entry) -> Self {
        Self { index: entry.index, term: entry.term, data: entry.data.to_vec() }
    }
}

impl From<Entry> for eraftpb::Entry {
    fn from(Entry { index, term, data }: Entry) -> Self {
        Self { index, term, data: data.into(), ..Self::default() }
    }
}

/// Stands in for all entries up to `index`.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Snapshot {
    pub index: u64,
    pub term: u64,
    pub members: Vec<Member>,
    /// The sealed records that rebuild the image.
    pub data: Vec<u8>,
}

impl Snapshot {
    pub fn image(&self) -> Result<Image, FormatError> {
        self.check()?;
        let mut records: Vec<Record> = unseal(&self.data)?;
        records.push(Record::Quorum(record::Quorum { members: self.members.clone() }));
        Image::empty(Uuid::ZERO).after(self.index, records)
    }

    pub(super) fn conf_state(&self) -> eraftpb::ConfState {
        let ids = |votes| {
            let members = self.members.iter().filter(move |member| member.votes == votes);
            members.map(|member| member.id.raft_id())
        };
        eraftpb::ConfState::from((ids(true), ids(false)))
    }

    pub(super) fn to_raft(&self) -> eraftpb::Snapshot {
        let mut snapshot = eraftpb::Snapshot { data: seal(self).into(), ..Default::default() };
        let metadata = snapshot.mut_metadata();
        (metadata.index, metadata.term) = (self.index, self.term);
        metadata.set_conf_state(self.conf_state());
        snapshot
    }
}

/// One change of the stored state. Its entries replace any that have the same or a later index.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Append {
    pub hard_state: HardState,
    pub entries: Vec<Entry>,
}

/// The whole state of a member.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Stored {
    pub snapshot: Snapshot,
    pub hard_state: HardState,
    /// The entries that follow the snapshot, without gaps.
    pub entries: Vec<Entry>,
}

impl Stored {
    /// What each of the first members of a new cluster starts from.
    pub fn founding(cluster_id: Uuid, mut members: Vec<Member>) -> Self {
        members.sort_by_key(|member| member.id);
        let data = seal(&Image::empty(cluster_id).to_records());
        Self::from_snapshot(Snapshot { index: 1, term: 1, members, data })
    }

    /// A node that knows the id of its cluster and has yet to found or join it.
    pub fn unjoined(cluster_id: Uuid) -> Self {
        let data = seal(&Image::empty(cluster_id).to_records());
        Self::from_snapshot(Snapshot { index: 0, term: 0, members: Vec::new(), data })
    }

    /// Gives a new cluster its first SCRAM credentials.
    pub fn with_users(mut self, users: &ScramUsers) -> Self {
        let mut image = self.snapshot.image().expect("a new cluster's snapshot is valid");
        image.replay(Record::ScramReset(users.to_reset())).expect("a reset fits any image");
        self.snapshot.data = seal(&image.to_records());
        self
    }

    /// Only for a node that has never voted.
    pub fn from_snapshot(snapshot: Snapshot) -> Self {
        let hard_state = HardState { term: snapshot.term, vote: 0, commit: snapshot.index };
        Self { snapshot, hard_state, entries: Vec::new() }
    }

    /// The highest that any of it needs, committed or not.
    pub fn format_level(&self) -> Result<u16, FormatError> {
        let entries = self.entries.iter().map(|entry| &entry.data);
        let mut level = 0;
        for data in [&self.snapshot.data].into_iter().chain(entries).filter(|it| !it.is_empty()) {
            for record in unseal::<Vec<Record>>(data)? {
                if let Record::Cluster(cluster) = record {
                    level = level.max(cluster.format_level);
                }
            }
        }
        Ok(level)
    }

    pub fn has_joined(&self) -> bool {
        self.snapshot.index > 0
    }

    /// The partitions that the snapshot or any entry gives to `broker`, even if only for a while.
    pub fn replicas_ever_on(&self, broker: BrokerId) -> BTreeSet<(TopicId, i32)> {
        let sealed = self.entries.iter().map(|entry| &entry.data).chain([&self.snapshot.data]);
        let records = sealed.filter_map(|data| unseal::<Vec<Record>>(data).ok()).flatten();
        let held = records.filter_map(|record| match record {
            Record::Partition(it) if it.state.replicas.contains(&broker) => {
                Some((it.topic, it.index as i32))
            }
            _ => None,
        });
        held.collect()
    }

    pub fn last_index(&self) -> u64 {
        self.snapshot.index + self.entries.len() as u64
    }

    pub(crate) fn append(&mut self, append: Append) -> Result<(), FormatError> {
        for entry in append.entries {
            if entry.index <= self.hard_state.commit || entry.index > self.last_index() + 1 {
                return Err(FormatError::Invalid(format!("entry {} is out of place", entry.index)));
            }
            self.entries.truncate((entry.index - self.snapshot.index - 1) as usize);
            self.entries.push(entry);
        }
        let commit = append.hard_state.commit;
        if !(self.hard_state.commit..=self.last_index()).contains(&commit) {
            return Err(FormatError::Invalid(format!("commit index {commit} is out of place")));
        }
        self.hard_state = append.hard_state;
        Ok(())
    }
}
