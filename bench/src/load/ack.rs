//! Reads a Produce reply in place. Decoding it would allocate twice for each request.

use bytes::Buf;
use corelane_protocol::messages::produce::ProduceRequest;
use corelane_protocol::{ErrorCode, Request};

use crate::cursor::Cursor;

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
        reply.string()?;
        for _partition in 0..reply.array_len()? {
            let partition = reply.rest.try_get_i32().ok()?;
            let code = ErrorCode(reply.rest.try_get_i16().ok()?);
            if code != ErrorCode::NONE {
                return Some((correlation_id, Ack::Refused { partition, code }));
            }
            // Base offset, append time and, later, log start offset.
            reply.take(if version >= 5 { 24 } else { 16 })?;
            if version >= 8 {
                let _no_record_errors = reply.array_len().filter(|&errors| errors == 0)?;
                reply.string()?;
            }
            reply.skip_tags()?;
            batches += 1;
        }
        reply.skip_tags()?;
    }
    Some((correlation_id, Ack::Accepted { batches }))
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
