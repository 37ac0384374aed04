//! Each stored format in a version that is yet to come.

use bytes::Bytes;
use corelane_protocol::Uuid;
use corelane_quorum::{Append, Entry, Record as MetadataRecord, log_file, record::Cluster, seal};
use crc32c::crc32c;

use super::*;

const RAFT_LOG: &str = "corelane-metadata/raft.log";
const FIRST_SEGMENT: &str = "00000000000000000000.log";
const MAGIC_AT: usize = 16;

fn with_changed(file: &str, change: impl FnOnce(&mut Vec<u8>), test: impl FnOnce(&mut Node)) {
    on_one_node(|node| {
        unpack(fixtures().last().unwrap(), node);
        let path = node.data_dir().join(file);
        let mut content = fs::read(&path).unwrap_or_default();
        change(&mut content);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        test(node);
    });
}

#[track_caller]
fn assert_node_refuses(file: &str, named: &str, change: impl FnOnce(&mut Vec<u8>)) {
    with_changed(file, change, |node| {
        let before = snapshot(&node.data_dir());
        assert_mentions(&node.refusal(), &[file, named]);
        assert!(snapshot(&node.data_dir()) == before, "refusing {file} has changed the data");
    });
}

#[track_caller]
fn assert_replica_stays_offline(file: &str, named: &str, change: impl FnOnce(&mut Vec<u8>)) {
    with_changed(file, change, |node| {
        let folder = node.data_dir().join(file).parent().unwrap().to_owned();
        let journals = node.data_dir().join("corelane-journal");
        let before = [snapshot(&folder), snapshot(&journals)];
        assert_eq!(node.start().client().offset(&Topic::named("compressed"), 0, LATEST), 6);
        assert_mentions(&node.stop().log(), &["is offline", file, named]);
        assert!(snapshot(&folder) == before[0], "refusing {file} has changed its folder");
        assert!(before[1].iter().all(|(path, content)| fs::read(path).ok() == *content));
    });
}

fn raise_text(content: &mut Vec<u8>) {
    *content = str::from_utf8(content).unwrap().replace("version=1", "version=9").into();
}

fn raise_small_file(content: &mut Vec<u8>) {
    content.truncate(content.len().max(6) - 4);
    content.resize(content.len().max(2), 0);
    content[1] = 9;
    content.extend(crc32c(content).to_be_bytes());
}

#[test]
fn a_newer_folder_or_partition_stops_the_start() {
    assert_node_refuses("corelane.properties", "format version 9", raise_text);
    assert_node_refuses("meta.properties", "format version 9", raise_text);
    for folder in ["plain-0", "0123456789abcdef.corelane-future"] {
        assert_node_refuses(
            &format!("{folder}/corelane.partition"),
            "format version 9",
            raise_small_file,
        );
    }
}

#[test]
fn a_newer_journal_stops_the_start() {
    let frame = |version: u8, magic| {
        let batch = Batch { magic, ..Batch::filler(1) }.encode();
        let entries = [&[0; 28][..], &batch].concat();
        let covered =
            [&(entries.len() as u32).to_be_bytes()[..], &[version], &[0; 9], &entries].concat();
        [&crc32c(&covered).to_be_bytes()[..], &covered].concat()
    };
    let file = "corelane-journal/0123456789abcdef.journal";
    assert_node_refuses(file, "format version 9", |content| *content = frame(9, 2));
    assert_node_refuses(file, "format version 3", |content| *content = frame(1, 3));
}

/// Adds an entry that is not known to be committed, and a torn tail that a start would cut off.
fn append_entry(file: &mut Vec<u8>, data: Vec<u8>) {
    let stored = log_file::recover(file).unwrap().stored;
    let index = stored.entries.last().unwrap().index + 1;
    let entries = vec![Entry { index, term: stored.hard_state.term, data }];
    let append = Append { hard_state: stored.hard_state, entries };
    file.extend(log_file::encode_append(&append, file.len() as u64, 0));
    file.push(1);
}

#[test]
fn a_newer_metadata_log_stops_the_start() {
    let level = vec![MetadataRecord::Cluster(Cluster { id: Uuid::ZERO, format_level: 9 })];
    let unknown = [&crc32c(&[9, 0, 1]).to_le_bytes()[..], &[9, 0, 1]].concat();

    assert_node_refuses(RAFT_LOG, "format version 9", |file| file["corelane-raft".len()] = 9);
    assert_node_refuses(RAFT_LOG, "format level 9", |file| append_entry(file, seal(&level)));
    assert_node_refuses(RAFT_LOG, "format version 9", |file| append_entry(file, unknown.clone()));
    assert_node_refuses(RAFT_LOG, "format version 9", |file| {
        let mut stored = log_file::recover(file).unwrap().stored;
        stored.snapshot.data = unknown;
        *file = log_file::encode(&stored);
    });
}

#[test]
fn a_newer_checkpoint_or_batch_keeps_its_replica_offline() {
    assert_replica_stays_offline(
        "plain-0/corelane.checkpoint",
        "format version 9",
        raise_small_file,
    );
    let segment = format!("journalled-0/{FIRST_SEGMENT}");
    assert_replica_stays_offline(&segment, "format version 3", |content| content[MAGIC_AT] = 3);
}

#[test]
fn a_newer_record_in_an_internal_topic_is_never_skipped() {
    let (transactions, offsets) = ("__transaction_state-0", "__consumer_offsets-0");
    let unknown_status = [&[0; 16][..], &[99], &[0; 20]].concat();
    let records: [(_, &[u8], &[u8]); 5] = [
        (offsets, &[0, 99], &[0, 0]),
        (offsets, &[0, 2, 0, 0], &[0, 99]),
        (transactions, &[0, 99], &[0, 0]),
        (transactions, &[0, 0, 0, 0], &[0, 99]),
        (transactions, &[0, 0, 0, 0], &unknown_status),
    ];
    for (partition, key, value) in records {
        let [key, value] = [key, value].map(|bytes| Some(Bytes::copy_from_slice(bytes)));
        let batch = Batch::of_records(&[Record { key, value, ..Record::default() }]);
        let append = |segment: &mut Vec<u8>| {
            let last = Batch::decode_all(segment.clone().into()).pop().unwrap();
            let (base_offset, leader_epoch) = (last.next_offset(), last.leader_epoch);
            segment.extend(Batch { base_offset, leader_epoch, ..batch }.encode());
        };
        let file = format!("{partition}/{FIRST_SEGMENT}");
        with_changed(&file, append, |node| {
            let before = fs::read(node.data_dir().join(&file)).unwrap();
            node.start();
            wait_until("it is refused", || {
                node.log().contains(&format!("cannot load {partition}"))
            });
            assert_mentions(&node.stop().log(), &["format version 99, which is newer"]);
            assert!(fs::read(node.data_dir().join(&file)).unwrap().starts_with(&before));
        });
    }
}
