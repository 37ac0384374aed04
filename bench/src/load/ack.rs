//! Reads a Produce reply in place. Decoding it would allocate twice for each request.

use bytes::Buf;
use corelane_protocol::messages::produce::ProduceRequest;
use corelane_protocol::{ErrorCode, Request};

#[derive(Debug, PartialEq, Eq)]
pub enum Ack {
    Accepted { batches: usize },
    Refused { partition: i32, code: ErrorCode },
}

/// The correlation id and outcome of a reply of version 3 to 12, or `None` if it is malformed.
pub fn scan(frame: &[u8], version: i16) -> Option<(i32, Ack)> {
    let mut reply = Cursor { rest: frame, flexible: version >= ProduceRequest::FIRST_FLEXIBLE };
    let correlation_id = reply.rest.try_get_i32().ok()?;
    reply.skip_tags()?;
    let mut batches = 0;
    for _topic in 0..reply.array_len()? {
        reply.skip_string()?;
        for _partition in 0..reply.array_len()? {
            let partition = reply.rest.try_get_i32().ok()?;
            let code = ErrorCode(reply.rest.try_get_i16().ok()?);
            if code != ErrorCode::NONE {
                return Some((correlation_id, Ack::Refused { partition, code }));
            }
            // Base offset, append time and, later, log start offset.
            reply.skip(if version >= 5 { 24 } else { 16 })?;
            if version >= 8 {
                let _no_record_errors = reply.array_len().filter(|&errors| errors == 0)?;
                reply.skip_string()?;
            }
            reply.skip_tags()?;
            batches += 1;
        }
        reply.skip_tags()?;
    }
    Some((correlation_id, Ack::Accepted { batches }))
}

struct Cursor<'a> {
    rest: &'a [u8],
    flexible: bool,
}

impl Cursor<'_> {
    fn skip(&mut self, bytes: usize) -> Option<()> {
        self.rest = self.rest.get(bytes..)?;
        Some(())
    }

    fn varint(&mut self) -> Option<usize> {
        let mut value = 0;
        for shift in [0, 7, 14, 21, 28] {
            let byte = self.rest.try_get_u8().ok()?;
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    fn array_len(&mut self) -> Option<usize> {
        match self.flexible {
            true => self.varint()?.checked_sub(1),
            false => self.rest.try_get_i32().ok()?.try_into().ok(),
        }
    }

    fn skip_string(&mut self) -> Option<()> {
        let len = match self.flexible {
            true => self.varint()?.saturating_sub(1),
            false => self.rest.try_get_i16().ok()?.max(0) as usize,
        };
        self.skip(len)
    }

    fn skip_tags(&mut self) -> Option<()> {
        if self.flexible {
            for _ in 0..self.varint()? {
                let (_tag, len) = (self.varint()?, self.varint()?);
                self.skip(len)?;
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use corelane_protocol::messages::produce::*;
    use corelane_protocol::{Encoder, frame};

    use super::*;

    fn reply(version: i16, codes: &[ErrorCode]) -> Vec<u8> {
        let partition = |(index, &error_code)| PartitionProduceResponse {
            index,
            error_code,
            ..Default::default()
        };
        let topic = TopicProduceResponse {
            name: "orders".into(),
            partition_responses: (0..).zip(codes).map(partition).collect(),
            ..Default::default()
        };
        let response = ProduceResponse { responses: vec![topic], ..Default::default() };
        let mut out = Encoder::new();
        frame::encode_response::<ProduceRequest>(&mut out, 7, version, &response);
        out.take().0[4..].to_vec()
    }

    #[test]
    fn every_version_gives_the_count_of_batches_or_the_first_error() {
        for version in 3..=12 {
            let mut codes = [ErrorCode::NONE; 200];
            let accepted = Ack::Accepted { batches: 200 };
            assert_eq!(scan(&reply(version, &codes), version), Some((7, accepted)));
            codes[199] = ErrorCode::NOT_LEADER_OR_FOLLOWER;
            let refused = Ack::Refused { partition: 199, code: codes[199] };
            assert_eq!(scan(&reply(version, &codes), version), Some((7, refused)));
        }
    }

    #[test]
    fn a_reply_that_is_cut_short_acknowledges_nothing() {
        let whole = reply(9, &[ErrorCode::NONE; 2]);
        let after_the_topics = 5;
        for len in 0..whole.len() - after_the_topics {
            assert_eq!(scan(&whole[..len], 9), None, "{len} bytes");
        }
    }
}
