use corelane_protocol::{BrokerId, LeaderEpoch, Uuid, crc32c};
use corelane_quorum::{log_file::recover, record::*, *};

use crate::{CLUSTER, member};

/// Data folders hold these bytes. If this stops matching, the code is wrong, not the fixture.
const VERSION_1: &str = include_str!("version-1.hex");

fn every_record() -> Vec<Record> {
    let (id, brokers) = (Uuid([9; 16]), |ids: &[i32]| ids.iter().copied().map(BrokerId).collect());
    let state = PartitionState {
        replicas: brokers(&[1, 2, 3]),
        isr: brokers(&[1]),
        elr: brokers(&[2]),
        last_known_elr: brokers(&[3]),
        adding_replicas: brokers(&[4]),
        removing_replicas: brokers(&[5]),
        offline: brokers(&[8]),
        leader: Some(BrokerId(1)),
        leader_epoch: LeaderEpoch(6),
        partition_epoch: 7,
    };
    vec![
        Record::Cluster(Cluster { id: CLUSTER, format_level: 1 }),
        Record::Broker(Broker {
            id: BrokerId(1),
            epoch: 2,
            incarnation: Uuid([3; 16]),
            endpoints: vec![Endpoint { name: "PLAINTEXT".into(), host: "a".into(), port: 9092 }],
            rack: Some("north".into()),
            directories: vec![Uuid([4; 16])],
            fenced: true,
            shutting_down: false,
        }),
        Record::BrokerRemoved(BrokerRemoved { id: BrokerId(1) }),
        Record::TopicCreated(TopicCreated { id, name: "orders".into() }),
        Record::TopicConfigs(TopicConfigs {
            id,
            configs: [("segment.ms".into(), "1".into())].into(),
        }),
        Record::Partition(Partition { topic: id, index: 0, state }),
        Record::TopicDeleted(TopicDeleted { id }),
        Record::ProducerIds(ProducerIds { next: 1000 }),
    ]
}

fn append(term: u64, commit: u64, indexes: &[u64]) -> Append {
    let entries = indexes.iter().map(|&index| Entry { index, term, data: vec![index as u8; 9] });
    Append { hard_state: HardState { term, vote: 5, commit }, entries: entries.collect() }
}

/// A file that was synced after each append with entries, and where each of its frames ends.
fn file_with(appends: &[Append]) -> (Vec<u8>, Vec<usize>) {
    let mut file = log_file::encode(&Stored::founding(CLUSTER, vec![member(1)]));
    let (mut ends, mut synced) = (vec![file.len()], file.len());
    for append in appends {
        file.extend(log_file::encode_append(append, file.len() as u64, synced as u64));
        ends.push(file.len());
        synced = if append.entries.is_empty() { synced } else { file.len() };
    }
    (file, ends)
}

#[test]
fn the_bytes_of_format_version_1_do_not_change() {
    let mut last = append(2, 1, &[2]);
    last.entries[0].data = seal(&every_record());
    let digits: String = VERSION_1.split_whitespace().collect();
    let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
    let fixture: Vec<u8> = (0..digits.len()).step_by(2).map(byte).collect();

    let stored = recover(&fixture).unwrap().stored;

    assert_eq!(stored.snapshot.image().unwrap().cluster_id(), CLUSTER);
    assert_eq!(unseal(&stored.entries[0].data), Ok(every_record()));
    assert_eq!(file_with(&[last]).0, fixture);
}

#[test]
fn later_entries_replace_uncommitted_ones() {
    let (file, _) = file_with(&[append(2, 2, &[2, 3, 4]), append(3, 2, &[3])]);

    let entries = recover(&file).unwrap().stored.entries;

    assert!(entries.iter().map(|entry| (entry.index, entry.term)).eq([(2, 2), (3, 3)]));
}

#[test]
fn a_tail_cut_at_any_byte_leaves_the_whole_frames() {
    let (file, ends) = file_with(&[append(2, 1, &[2]), append(2, 2, &[3])]);

    for len in ends[0]..=file.len() {
        let whole = ends.iter().rposition(|&end| end <= len).unwrap();
        let recovered = recover(&file[..len]).unwrap();
        assert_eq!(recovered.valid_bytes, ends[whole] as u64);
        assert_eq!(recovered.stored.entries.len(), whole);
    }
}

#[test]
fn a_hole_in_unsynced_frames_is_a_torn_tail_even_with_a_whole_frame_behind_it() {
    let (mut file, ends) = file_with(&[append(2, 1, &[2]), append(2, 2, &[]), append(2, 2, &[3])]);

    file[ends[1]..ends[2]].fill(0);

    assert_eq!(recover(&file).unwrap().valid_bytes, ends[1] as u64);
}

#[test]
fn a_changed_byte_anywhere_in_what_was_committed_is_damage() {
    let (file, ends) = file_with(&[append(2, 1, &[2]), append(2, 1, &[3]), append(2, 3, &[])]);

    for position in 0..ends[2] {
        let mut damaged = file.clone();
        damaged[position] ^= 0x10;
        assert!(recover(&damaged).unwrap_err().position <= position as u64);
    }
}

#[test]
fn entries_that_leave_a_gap_or_replace_committed_ones_are_damage() {
    for bad in [append(3, 2, &[4]), append(3, 2, &[2]), append(3, 9, &[]), append(3, 1, &[])] {
        let (file, ends) = file_with(&[append(2, 2, &[2]), bad]);

        assert_eq!(recover(&file).unwrap_err().position, ends[1] as u64);
    }
}

fn with_fresh_checksum(mut sealed: Vec<u8>) -> Vec<u8> {
    let crc = crc32c(&sealed[4..]);
    sealed[..4].copy_from_slice(&crc.to_le_bytes());
    sealed
}

#[test]
fn a_newer_version_or_format_level_is_refused_by_number() {
    let mut sealed = seal(&every_record());
    sealed[4] = 2;
    let newer = Record::Cluster(Cluster { id: CLUSTER, format_level: 3 });

    assert_eq!(unseal::<Vec<Record>>(&with_fresh_checksum(sealed)), Err(FormatError::Version(2)));
    let mut stored = Stored::founding(CLUSTER, vec![member(1)]);
    stored.entries.push(Entry { index: 2, term: 2, data: seal(&vec![newer]) });
    assert_eq!(stored.format_level(), Ok(3));
    let refusal = Levels { oldest: 1, newest: 2 }.check(3).unwrap_err();
    assert_eq!(
        refusal.to_string(),
        "it has format level 3, but this release knows format levels 1 to 2"
    );
}

#[test]
fn two_nodes_talk_in_the_newest_level_that_both_know() {
    let levels = |(oldest, newest)| Levels { oldest, newest };
    for (one, other, shared) in [
        ((1, 1), (1, 3), Some(1)),
        ((2, 5), (1, 3), Some(3)),
        ((1, 1), (2, 3), None),
        ((1, 3), (3, 1), None),
    ] {
        assert_eq!(levels(one).newest_shared_with(levels(other)).ok(), shared);
        assert_eq!(levels(other).newest_shared_with(levels(one)).ok(), shared);
    }
}

#[test]
fn mutated_records_behind_a_valid_checksum_give_an_error_and_no_panic() {
    let mut rng = fastrand::Rng::with_seed(5);
    let sealed = seal(&every_record());

    let refused = (0..3000).filter(|_| {
        let mut mutated = sealed.clone();
        mutated[rng.usize(6..sealed.len())] = rng.u8(..);
        let records = unseal(&with_fresh_checksum(mutated));
        records.and_then(|records| Image::empty(CLUSTER).after(1, records)).is_err()
    });

    assert!(refused.count() > 300);
}
