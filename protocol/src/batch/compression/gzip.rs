//! Gzip: one member, or several in a row.

use std::cell::RefCell;
use std::io::{Read, Write};

use bytes::buf::Reader;
use bytes::{Buf, Bytes};
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;

use super::window::{PIECE_BYTES, Window};
use super::{BatchError, Compression};

const BAD: BatchError = BatchError::BadCompression(Compression::Gzip);

type Decoder = GzDecoder<Reader<Bytes>>;

thread_local! {
    static DECODER: RefCell<Decoder> = RefCell::new(GzDecoder::new(Bytes::new().reader()));
}

pub(super) fn inflate(body: &Bytes, window: &mut Window<'_>) -> Result<(), BatchError> {
    DECODER.with_borrow_mut(|decoder| {
        let mut rest = body.clone();
        loop {
            decoder.reset(rest.reader());
            let outcome = inflate_member(decoder, window);
            // Taken back even after a failure, or the decoder would keep the request alive.
            rest = std::mem::take(decoder.get_mut().get_mut());
            if outcome.is_err() || rest.is_empty() {
                return outcome;
            }
        }
    })
}

fn inflate_member(decoder: &mut Decoder, window: &mut Window<'_>) -> Result<(), BatchError> {
    loop {
        match decoder.read(window.room(PIECE_BYTES)).map_err(|_| BAD)? {
            0 => return Ok(()),
            len => window.commit(len)?,
        }
    }
}

pub(super) fn compress(records: &[u8], level: i32) -> Vec<u8> {
    let level = u32::try_from(level).map(|level| flate2::Compression::new(level.min(9)));
    let mut encoder = GzEncoder::new(Vec::new(), level.unwrap_or_default());
    let written = encoder.write_all(records).and_then(|()| encoder.finish());
    written.expect("writing to memory cannot fail")
}
