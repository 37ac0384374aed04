//! Random damage: nothing panics, and whatever passes can be read back.

use corelane_protocol::batch::{Batch, BatchRules, Compression};
use fastrand::Rng;

use crate::{contents, edited, pack, produce, three_records, with_body};

fn damage(bytes: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..random.usize(1..3) {
        let at = random.usize(..bytes.len());
        let end = bytes.len().min(at + random.usize(1..9));
        match random.u8(..6) {
            0 => bytes.truncate(at + 1),
            1 => bytes.insert(at, random.u8(..)),
            2 => bytes[at..end].fill([0, 0x7f, 0x80, 0xff][random.usize(..4)]),
            3 => bytes[at] = random.u8(..),
            _ => bytes[at] ^= 1 << random.u8(..8),
        }
    }
    bytes
}

#[test]
fn a_damaged_batch_is_refused_or_stored_in_good_order() {
    let plain = three_records(Compression::None).body;
    for codec in Compression::ALL {
        let good = three_records(codec).to_bytes();
        let mut accepted = 0;
        for seed in 0..4000 {
            let mut random = Rng::with_seed(seed);
            let sent = if random.bool() {
                with_body(codec, pack(codec, &damage(&plain, &mut random)))
            } else {
                let bytes = bytes::Bytes::from(damage(&good, &mut random));
                Batch::parse(bytes.clone()).map_or(bytes, |batch| edited(batch, |_| ()))
            };
            let rules = BatchRules {
                log_append_time: random.u8(..4) == 0,
                compression: Compression::ALL.get(random.usize(..20)).copied(),
                ..Default::default()
            };
            let is_readable = Batch::parse(sent.clone())
                .and_then(|batch| batch.records(1 << 20).ok())
                .is_some_and(|records| records.iter().all(|record| record.is_ok()));
            if let Ok(stored) = produce(sent, &rules) {
                assert!(is_readable, "{codec}, seed {seed}");
                check_stored(&stored, &format!("{codec}, seed {seed}"));
                accepted += 1;
            }
        }
        assert!((200..3800).contains(&accepted), "{codec}: {accepted} passed");
    }
}

fn check_stored(stored: &Batch, case: &str) {
    let count = stored.header.record_count;
    assert_eq!(contents(stored).len(), count as usize, "{case}");
    let records = stored.records(1 << 20).unwrap();
    let records = records.iter().map(Result::unwrap);
    assert!(records.clone().map(|record| record.offset.0).eq(0..count.into()), "{case}");
    let latest = records.map(|record| record.timestamp).fold(-1, i64::max);
    assert_eq!(stored.header.max_timestamp, latest, "{case}");
}
