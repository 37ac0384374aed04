//! Serves a Produce request of one topic where it lies, without allocating.

use std::ops::Range;

use anyhow::{Context, Result};
use bytes::{Buf, BufMut};
use corelane_protocol::ErrorCode;

use super::store::Store;
use crate::cursor::Cursor;

/// The one that the generator sends to real brokers.
pub const VERSION: i16 = 9;
const NO_TAGS: u8 = 0;
const NULL: u8 = 0;

#[derive(Default)]
pub struct Appender {
    /// The partition of each batch of the request, and where in the frame that is.
    batches: Vec<(i32, Range<usize>)>,
}

impl Appender {
    pub fn produce(
        &mut self,
        frame: &mut [u8],
        store: &mut Store,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let (correlation_id, name) = self
            .scan(frame)
            .with_context(|| format!("expected Produce version {VERSION} for one topic"))?;
        let topic = store.topic_mut(name)?;
        let start = out.len();
        out.put_i32(0); // The size, once it is known.
        out.put_i32(correlation_id);
        out.put_u8(NO_TAGS);
        put_length(out, 1);
        put_length(out, name.len());
        out.put_slice(name);
        put_length(out, self.batches.len());
        for (partition, batch) in self.batches.drain(..) {
            let log = topic.logs.get_mut(partition as usize).context("no such partition")?;
            let base_offset = log.append(&mut frame[batch])?;
            out.put_i32(partition);
            out.put_i16(ErrorCode::NONE.0);
            out.put_i64(base_offset);
            out.put_i64(-1); // Append time.
            out.put_i64(0); // Log start offset.
            put_length(out, 0); // Record errors.
            out.put_slice(&[NULL, NO_TAGS]);
        }
        out.put_u8(NO_TAGS);
        out.put_i32(0); // Throttle time.
        out.put_u8(NO_TAGS);
        let size = (out.len() - start - size_of::<i32>()) as i32;
        (&mut out[start..]).put_i32(size);
        Ok(())
    }

    /// Notes the batches, and gives the correlation id and the topic.
    fn scan<'a>(&mut self, frame: &'a [u8]) -> Option<(i32, &'a [u8])> {
        self.batches.clear();
        let mut request = Cursor { rest: frame, flexible: false };
        let _api_key = request.take(2)?;
        request.rest.try_get_i16().ok().filter(|&version| version == VERSION)?;
        let correlation_id = request.rest.try_get_i32().ok()?;
        let _client_id = request.string()?;
        request.flexible = true;
        request.skip_tags()?;
        let _transactional_id = request.string()?;
        let _acks_and_timeout = request.take(6)?;
        request.array_len().filter(|&topics| topics == 1)?;
        let name = request.string()?;
        for _ in 0..request.array_len()? {
            let partition = request.rest.try_get_i32().ok()?;
            let len = request.array_len()?;
            let start = frame.len() - request.rest.len();
            request.take(len)?;
            self.batches.push((partition, start..start + len));
            request.skip_tags()?;
        }
        Some((correlation_id, name))
    }
}

fn put_length(out: &mut Vec<u8>, len: usize) {
    let mut rest = len + 1;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}
