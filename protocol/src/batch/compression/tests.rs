//! What inflating may cost in memory.

use std::io::Write;

use super::*;

const MIB: usize = 1 << 20;

/// Gives the bytes inflated, and the size that the buffer reached.
fn inflate_and_discard(
    codec: Compression,
    body: impl Into<Bytes>,
    limit: usize,
) -> (Result<usize, BatchError>, usize) {
    let (mut buffer, mut total) = (Vec::new(), 0);
    let mut discard = |piece: &[u8]| {
        total += piece.len();
        Ok(piece.len())
    };
    let outcome = inflate_into(codec, &body.into(), Window::new(&mut buffer, limit, &mut discard));
    (outcome.map(|_| total), buffer.len())
}

/// A frame that does not state its size, as a streaming producer writes it.
fn zstd_with_history(history_log: u32, len: usize) -> Vec<u8> {
    let mut encoder = ::zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(history_log).unwrap();
    encoder.write_all(&vec![0; len]).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_codec_inflates_up_to_the_limit_and_no_further_in_a_small_buffer() {
    for codec in &Compression::ALL[1..] {
        let body = compress(*codec, vec![0; 4 * MIB].into(), &BatchRules::default());
        let (outcome, buffer) = inflate_and_discard(*codec, body.clone(), 4 * MIB);
        assert_eq!(outcome, Ok(4 * MIB), "{codec}");
        assert!(buffer < MIB / 2, "{codec} took {buffer} bytes");

        let (outcome, _) = inflate_and_discard(*codec, body, 4 * MIB - 1);
        assert_eq!(outcome, Err(BatchError::InflatesTooFar(4 * MIB - 1)), "{codec}");
    }
}

#[test]
fn a_snappy_block_that_claims_more_than_it_could_hold_gets_no_memory() {
    let claims_64_mib = vec![0x80, 0x80, 0x80, 0x20, 0, b'x'];
    let outcome = inflate_and_discard(Compression::Snappy, claims_64_mib, 128 * MIB);
    assert_eq!(outcome, (Err(BatchError::BadCompression(Compression::Snappy)), 0));
}

#[test]
fn a_zstd_frame_that_asks_for_a_long_history_costs_only_what_it_holds() {
    let (outcome, buffer) =
        inflate_and_discard(Compression::Zstd, zstd_with_history(27, MIB), 128 * MIB);
    assert_eq!((outcome, buffer), (Ok(MIB), MIB));

    let (outcome, buffer) =
        inflate_and_discard(Compression::Zstd, zstd_with_history(27, 4 * MIB), MIB);
    assert_eq!((outcome, buffer), (Err(BatchError::InflatesTooFar(MIB)), MIB));
}

#[test]
fn a_zstd_frame_that_consumers_would_refuse_is_refused() {
    let (outcome, _) =
        inflate_and_discard(Compression::Zstd, zstd_with_history(28, MIB), 128 * MIB);
    assert_eq!(outcome, Err(BatchError::BadCompression(Compression::Zstd)));
}

#[test]
fn a_buffer_that_grew_large_is_not_kept() {
    for (len, is_kept) in [(MIB, true), (8 * MIB, false)] {
        let body = zstd_with_history(20, len).into();
        assert_eq!(inflate(Compression::Zstd, &body, len, &mut |_| Ok(0)), Ok(len));
        assert_eq!(!BUFFER.take().is_empty(), is_kept);
    }
}
