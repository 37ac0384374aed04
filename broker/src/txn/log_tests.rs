//! A log's stable offset and aborted transactions, against a model, through cuts and crashes.

use std::{collections::BTreeMap, path::Path, rc::Rc};

use corelane_protocol::{
    LeaderEpoch, Offset, Uuid,
    batch::{BatchBuilder, Marker},
};
use corelane_storage::{Disk, FileCache, LastStop, Log, LogSettings, OpenMode, PartitionId};
use fastrand::Rng;

use crate::platform::{Io, sim::Sim};

const DIR: &str = "/data/orders-0";
const ID: PartitionId = PartitionId { topic: Uuid([7; 16]), index: 0 };

/// At each offset a producer, and for a marker whether it commits.
type Model = Vec<(i64, Option<bool>)>;

/// A transaction's producer and first offset, and its marker's offset and outcome.
type Span = (i64, i64, Option<(i64, bool)>);

fn transactions(model: &Model) -> Vec<Span> {
    let (mut open, mut all) = (BTreeMap::new(), Vec::new());
    for (offset, &(producer, marker)) in (0..).zip(model) {
        match marker {
            None => _ = open.entry(producer).or_insert(offset),
            Some(commits) => {
                all.extend(
                    open.remove(&producer).map(|first| (producer, first, Some((offset, commits)))),
                );
            }
        }
    }
    all.extend(open.into_iter().map(|(producer, first)| (producer, first, None)));
    all
}

fn append(log: &Log<Io>, model: &mut Model, random: &mut Rng) {
    // The last producer writes seldom, so its transactions span many others.
    let producer_id = if random.u8(..150) == 0 { 3 } else { random.i64(0..3) };
    let marker = random.bool().then(|| random.u8(..4) == 0);
    let mut batch = match marker {
        Some(commits) => {
            Marker { producer_id, producer_epoch: 0, commits, coordinator_epoch: 0 }.to_batch(0)
        }
        None => {
            let mut builder = BatchBuilder::new().producer(producer_id, 0, 0).transactional();
            builder.push(0, None, None);
            builder.build()
        }
    };
    batch.header.base_offset = Offset(model.len() as i64);
    batch.header.leader_epoch = LeaderEpoch(0);
    log.with(|state| state.append(&batch, 0));
    model.push((producer_id, marker));
}

/// Returns whether a read was cut short for its many aborts.
async fn check(io: &Io, log: &Log<Io>, model: &Model, random: &mut Rng) -> bool {
    let all = transactions(model);
    let (high_watermark, stable) =
        log.with(|state| (state.high_watermark().0, state.stable_offset()));
    let unstable = all.iter().filter(|(.., end)| end.is_none_or(|(at, _)| at >= high_watermark));
    assert_eq!(stable.0, unstable.map(|(_, first, _)| *first).fold(high_watermark, i64::min));
    let files = io.list_dir(Path::new(DIR)).await.unwrap_or_default();
    let bases = files.iter().filter_map(|file| file.name.strip_suffix(".log")?.parse().ok());
    let bases: Vec<Offset> = bases.map(Offset).collect();
    let mut was_cut_short = false;
    for from in [0, random.i64(0..=stable.0), stable.0 - 1] {
        if !(0..stable.0).contains(&from) {
            continue;
        }
        let (found, earlier_end) = log.aborted(Offset(from), stable).await.unwrap();
        was_cut_short |= earlier_end.is_some();
        let segments = bases.iter().copied().filter(|base| base.0 > from);
        let end = segments.chain(earlier_end).fold(stable, Offset::min).0;
        let wanted = all.iter().filter(|(_, first, marker)| {
            *first < end && marker.is_some_and(|(at, commits)| !commits && at >= from)
        });
        let found = found.iter().map(|abort| (abort.producer_id, abort.first_offset.0));
        assert!(found.eq(wanted.map(|(producer, first, _)| (*producer, *first))), "from {from}");
    }
    was_cut_short
}

async fn damage_an_abort_index(io: &Io, random: &mut Rng) {
    let mut entries = io.list_dir(Path::new(DIR)).await.unwrap();
    entries.retain(|entry| entry.name.ends_with(".txnindex") && entry.size_bytes > 0);
    let Some(entry) = random.choice(entries) else { return };
    let path = Path::new(DIR).join(entry.name);
    if random.bool() {
        return io.remove_file(&path).await.unwrap();
    }
    let file = io.open(&path, OpenMode::Existing).await.unwrap();
    io.write_at(&file, random.u64(..entry.size_bytes), vec!["?".into()]).await.unwrap();
}

/// One run of the process. Returns what it appended, and whether a read was cut short.
async fn live(io: Io, mut model: Model, settings: LogSettings, seed: u64) -> (Model, bool) {
    let (mut random, files) = (Rng::with_seed(seed), Rc::new(FileCache::new(io.clone(), 8)));
    let log = match io.list_dir(Path::new(DIR)).await.is_ok() {
        true => {
            damage_an_abort_index(&io, &mut random).await;
            Log::open(files, DIR.into(), ID, settings, LastStop::default(), 0).await.unwrap()
        }
        false => Log::new(files, DIR.into(), ID, settings, 0),
    };
    model.truncate(log.with(|state| state.end_offset().0) as usize);
    let mut was_cut_short = check(&io, &log, &model, &mut random).await;
    for _ in 0..12 {
        (0..random.u16(1..400)).for_each(|_| append(&log, &mut model, &mut random));
        let (end, high_watermark) =
            (model.len() as i64, log.with(|state| state.high_watermark().0));
        match random.u8(..6) {
            0 => log.checkpoint().await.unwrap(),
            1 | 2 => {
                let at = random.i64((high_watermark - 100).max(0)..end);
                log.cut(Offset(at), false).await.unwrap();
                model.truncate(at as usize);
            }
            _ => {
                _ = log.with(|state| {
                    state.note_high_watermark(Offset(random.i64(high_watermark..=end)))
                })
            }
        }
        log.write_out().await.unwrap();
        was_cut_short |= check(&io, &log, &model, &mut random).await;
    }
    log.sync().await.unwrap();
    append(&log, &mut model, &mut random);
    log.write_out().await.unwrap();
    (model, was_cut_short)
}

#[test]
fn stable_offset_and_aborts_follow_the_records_through_cuts_power_loss_and_damaged_indexes() {
    let mut was_cut_short = false;
    for seed in 0..8 {
        let settings = LogSettings {
            segment_bytes: if seed % 2 == 0 { 8_000 } else { 1 << 20 },
            segment_ms: i64::MAX,
            segment_jitter_ms: 0,
            index_interval_bytes: 4096,
            max_index_bytes: 1 << 20,
            retention_ms: None,
            retention_bytes: None,
            producer_expiry_ms: 1,
        };
        let (sim, mut model) = (Sim::new(seed), Model::new());
        let host = sim.host("node");
        host.disk().write("/data/marker", "");
        for life in 0..4 {
            let exit =
                host.start(async move |io| live(io, model, settings, seed * 10 + life).await);
            let (lived, cut_short) = sim.run(exit).unwrap();
            (model, was_cut_short) = (lived, was_cut_short | cut_short);
            host.power_loss();
            host.power_on();
        }
    }
    assert!(was_cut_short, "no log grew enough to test the limit on one read's aborts");
}
