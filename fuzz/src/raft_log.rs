//! The metadata log's file. The parts of the input are its frames, each a sealed value without its
//! checksum, and then a tail of any bytes.

use corelane_quorum::{Append, HardState, Node, Stored, log_file, seal, unseal};

use crate::{
    quorum_messages::{Trio, mend_entry, mend_snapshot, requests, rule_requests},
    target::{Target, joined, parts, with_checksum},
};

pub const TARGET: Target = Target { name: "raft_log", run, seeds, max_mib: 8 };

fn run(input: &[u8]) {
    log_file::recover(input).ok();
    let [base, appends @ .., tail] = &parts(input)[..] else { return };
    let Ok(mut stored) = unseal::<Stored>(&with_checksum(base)) else { return };
    mend_snapshot(&mut stored.snapshot);
    stored.entries.iter_mut().for_each(mend_entry);
    let mut file = log_file::encode(&stored);
    for mut append in appends.iter().flat_map(|it| unseal::<Append>(&with_checksum(it))) {
        append.entries.iter_mut().for_each(mend_entry);
        file.extend(log_file::encode_append(&append, file.len() as u64, file.len() as u64));
    }
    file.extend_from_slice(tail);

    let Ok(recovered) = log_file::recover(&file) else { return };
    let again = log_file::recover(&file[..recovered.valid_bytes as usize]);
    assert_eq!(again.as_ref(), Ok(&recovered), "recovering twice gives the same");
    let stored = recovered.stored;
    assert_eq!(
        log_file::recover(&log_file::encode(&stored)).map(|it| it.stored).as_ref(),
        Ok(&stored)
    );
    stored.format_level().ok();
    let Ok(mut node) = Node::new(Trio::member(0).id, stored, 1) else { return };
    while let Ok(Some(output)) = node.output() {
        node.written(output.id);
    }
    let version = node.image().version();
    if node.compact() {
        let image = node.stored().snapshot.image().expect("a node can read its own snapshot");
        assert_eq!((image.version(), &image), (version, node.image()));
    }
}

fn seeds() -> Vec<Vec<u8>> {
    let seed = |stored: &Stored| {
        let base = Stored::from_snapshot(stored.snapshot.clone());
        let hard_state = HardState {
            commit: stored.snapshot.index + stored.entries.len() as u64,
            ..stored.hard_state
        };
        let append = Append { hard_state, entries: stored.entries.clone() };
        joined([seal(&base).split_off(4), seal(&append).split_off(4), vec![0; 20]])
    };
    let (mut trio, mut seeds) = (Trio::elected(), Vec::new());
    for request in [rule_requests(), requests()].concat() {
        trio.propose(0, &request);
        trio.settle();
        seeds.push(seed(trio.nodes[0].stored()));
        trio.nodes[0].compact();
    }
    let alone = Stored::founding(trio.nodes[0].image().cluster_id(), vec![Trio::member(0)]);
    seeds.into_iter().chain([seed(&alone), log_file::encode(&alone)]).collect()
}
