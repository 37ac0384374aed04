//! The batch that a producer sends over and over, with room for stamps.
//!
//! Each plain record has a stamp. A compressed batch is compressed once: only its first record
//! has a stamp, in a block of its own that is too short to compress and so can be patched. The
//! other records say how far they are from it.

use std::io::{self, Write};

use anyhow::{Result, bail};
use bytes::Bytes;
use corelane_protocol::batch::{self, BatchBuilder};
use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};

use super::events;
use crate::check::Stamp;
use crate::workload::{Compression, Workload};

/// The Java producer's default.
const ZSTD_LEVEL: i32 = 3;
/// Stands where a stamp will go. No part of it recurs in it or in an event, so a compressor can
/// neither shorten it nor refer to it.
const PLACEHOLDER: &[u8; Stamp::LEN] =
    b"\x80\x81\x82\x83\x84\x85\x86\x87\x88\x89\x8a\x8b\x8c\x8d\x8e\x8f\x90\x91\x92\x93\x94\x95\x96\x97";

#[derive(Clone, Copy)]
pub struct Shape {
    pub records: usize,
    pub record_bytes: usize,
    pub compression: Compression,
}

impl Shape {
    pub fn of(workload: &Workload) -> Self {
        let Workload { records_per_batch: records, record_bytes, compression, .. } = *workload;
        Self { records, record_bytes, compression }
    }
}

pub struct Sample {
    pub batch: Bytes,
    /// Where the stamps of the first records go.
    pub stamps_at: Vec<usize>,
}

impl Sample {
    pub fn new(shape: Shape, seed: u64) -> Result<Self> {
        let mut random = fastrand::Rng::with_seed(seed);
        let is_plain = shape.compression == Compression::None;
        let mut builder = BatchBuilder::new();
        for place in 0..shape.records {
            let mut value = vec![0; shape.record_bytes];
            match is_plain {
                true => random.fill(&mut value),
                false => value = events::event(&mut random, place, shape.record_bytes),
            }
            if is_plain || place == 0 {
                value[..Stamp::LEN].copy_from_slice(PLACEHOLDER);
            }
            builder.push(0, None, Some(&value));
        }
        let mut batch = builder.build();
        if !is_plain {
            let stamp_at = find_all(&batch.body, PLACEHOLDER, shape.record_bytes)[0];
            let (head, tail) = batch.body.split_at(stamp_at + Stamp::LEN);
            let (codec, body) = compress(shape.compression, head, tail)?;
            batch.body = body.into();
            batch.header.attributes |= codec as i16;
            batch.seal();
        }
        let batch = batch.to_bytes();
        Ok(Self { stamps_at: find_all(&batch, PLACEHOLDER, shape.record_bytes), batch })
    }
}

/// One frame, as the Java producer streams it, but with a block that ends after `head`.
fn compress(codec: Compression, head: &[u8], tail: &[u8]) -> Result<(batch::Compression, Vec<u8>)> {
    let feed = |encoder: &mut dyn Write| -> io::Result<()> {
        encoder.write_all(head)?;
        encoder.flush()?;
        encoder.write_all(tail)
    };
    match codec {
        Compression::Lz4 => {
            let frame = FrameInfo::new().block_size(BlockSize::Max64KB);
            let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
            feed(&mut encoder)?;
            Ok((batch::Compression::Lz4, encoder.finish()?))
        }
        Compression::Zstd => {
            let mut encoder = zstd::Encoder::new(Vec::new(), ZSTD_LEVEL)?;
            feed(&mut encoder)?;
            Ok((batch::Compression::Zstd, encoder.finish()?))
        }
        Compression::None => bail!("a plain batch is not to be compressed"),
    }
}

/// Gives the records of one batch their stamps, in turn.
#[derive(Default)]
pub struct StampReader {
    latest: Option<Stamp>,
}

impl StampReader {
    pub fn read(&mut self, value: &[u8]) -> Option<Stamp> {
        let Some(place) = events::place(value) else {
            self.latest = Stamp::read(value);
            return self.latest;
        };
        self.latest.map(|first| Stamp { sequence: first.sequence.saturating_add(place), ..first })
    }
}

/// Where `needle` occurs, given that two occurrences start at least `stride` apart.
pub fn find_all(haystack: &[u8], needle: &[u8], stride: usize) -> Vec<usize> {
    let find = |from: usize| {
        let found = haystack.get(from..)?.windows(needle.len()).position(|w| w == needle)?;
        Some(from + found)
    };
    std::iter::successors(find(0), |at| find(at + stride)).collect()
}

#[cfg(test)]
mod tests {
    use corelane_protocol::batch::Batch;

    use super::*;

    const FIRST: Stamp = Stamp { producer: 3, partition: 1, sequence: 40, due_ns: 77 };

    fn values(batch: impl Into<Bytes>) -> Vec<Vec<u8>> {
        let records = Batch::parse(batch.into()).unwrap().records(usize::MAX).unwrap();
        records.iter().map(|record| record.unwrap().value.unwrap().to_vec()).collect()
    }

    fn stamped(sample: &Sample) -> Vec<Vec<u8>> {
        let mut batch = sample.batch.to_vec();
        assert_eq!(sample.stamps_at.len(), 1);
        FIRST.write(&mut batch[sample.stamps_at[0]..]);
        values(batch)
    }

    fn sequences(values: &[Vec<u8>]) -> Vec<Option<u64>> {
        let mut reader = StampReader::default();
        values.iter().map(|value| Some(reader.read(value)?.sequence)).collect()
    }

    #[test]
    fn stamping_a_compressed_batch_numbers_all_records_and_changes_nothing_else() {
        for compression in [Compression::Lz4, Compression::Zstd] {
            for (records, record_bytes) in [(1, 24), (300, 24), (100, 500), (3, 90_000)] {
                let sample = Sample::new(Shape { records, record_bytes, compression }, 5).unwrap();
                let (mut expected, found) = (values(sample.batch.clone()), stamped(&sample));
                FIRST.write(&mut expected[0]);
                assert!(found == expected, "{compression:?}, {records} x {record_bytes}");
                assert!(sequences(&found).into_iter().eq((40..).map(Some).take(records)));
            }
        }
    }

    #[test]
    fn records_that_move_or_vanish_inside_a_compressed_batch_show() {
        let shape = Shape { records: 4, record_bytes: 100, compression: Compression::Lz4 };
        let mut values = stamped(&Sample::new(shape, 0).unwrap());
        values.swap(1, 3);
        assert_eq!(sequences(&values), [40, 43, 42, 41].map(Some));
        assert_eq!(sequences(&values[1..]), [None; 3]);
    }

    #[test]
    fn events_compress_about_as_well_as_real_json() {
        for (compression, ratios) in [(Compression::Lz4, 2.0..3.5), (Compression::Zstd, 3.5..6.0)] {
            let sample = Sample::new(Shape { records: 100, record_bytes: 500, compression }, 0);
            let ratio = 50_000.0 / sample.unwrap().batch.len() as f64;
            assert!(ratios.contains(&ratio), "{compression:?}: {ratio}");
        }
    }
}
