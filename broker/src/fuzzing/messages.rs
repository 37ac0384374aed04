//! The codec of every API, both ways. The input is a request's frame without its size.

use std::ops::RangeInclusive;

use bytes::Bytes;
use corelane_protocol::{ApiKey, Encoder, Message, Request, RequestHeader, frame};

use super::Target;
use crate::api::CODECS;

pub(super) const TARGET: Target = Target { name: "messages", run, seeds, max_mib: 4 };

/// What can be done with one API's messages, without knowing their types.
pub(crate) struct Codec {
    pub(super) key: ApiKey,
    versions: RangeInclusive<i16>,
    round_trips: fn(&Bytes, i16),
    /// Gives the correlation id.
    pub(super) read_response: fn(Bytes, i16) -> Option<i32>,
    sample: fn(i16) -> Vec<u8>,
}

impl Codec {
    pub(crate) const fn of<R: Request<Response: PartialEq> + PartialEq>() -> Self {
        Self {
            key: R::KEY,
            versions: R::VERSIONS,
            round_trips: |body, version| {
                round_trip::<R>(body, version);
                round_trip::<R::Response>(body, version);
            },
            read_response: |reply, version| {
                Some(frame::decode_response::<R>(reply, version).ok()?.0)
            },
            sample: |version| {
                let newest = *R::VERSIONS.end();
                let decode = |body: &[u8]| R::decode(Bytes::copy_from_slice(body), newest).ok();
                let body = filled(&|body| Some(encode(&decode(body)?, newest)));
                request_frame(&body.and_then(|body| decode(&body)).unwrap_or_default(), version)
            },
        }
    }

    pub(super) fn find(key: ApiKey) -> Option<&'static Self> {
        CODECS.iter().find(|codec| codec.key == key)
    }

    /// A request in each version, the oldest first.
    pub(super) fn samples(&self) -> impl DoubleEndedIterator<Item = Vec<u8>> {
        self.versions.clone().map(self.sample)
    }
}

fn run(input: &[u8]) {
    if let Ok((header, body)) = RequestHeader::decode(Bytes::copy_from_slice(input))
        && let Some(codec) = Codec::find(header.api_key)
    {
        (codec.round_trips)(&body, header.api_version);
    }
}

fn round_trip<M: Message + PartialEq>(body: &Bytes, version: i16) {
    let Ok(message) = M::decode(body.clone(), version) else { return };
    let again = M::decode(encode(&message, version).into(), version);
    assert!(again.is_ok_and(|again| again == message), "{} v{version}", std::any::type_name::<M>());
}

fn encode(message: &impl Message, version: i16) -> Vec<u8> {
    let mut out = Encoder::new();
    message.encode(&mut out, version);
    out.as_slice().to_vec()
}

/// Without its size.
pub(super) fn request_frame<R: Request>(request: &R, version: i16) -> Vec<u8> {
    let mut out = Encoder::new();
    frame::encode_request(&mut out, 1, "c", version, request);
    out.as_slice()[4..].to_vec()
}

/// A value in a flexible format with one element in each list, `t` in each string, and zero in each
/// number. `recode` decodes and encodes it.
pub(super) fn filled(recode: &dyn Fn(&[u8]) -> Option<Vec<u8>>) -> Option<Vec<u8>> {
    // As a length, 2 stands for one.
    let mut body = recode(&[2; 2048])?;
    for at in 0..body.len() {
        let with = |byte| [&body[..at], &[byte], &body[at + 1..]].concat();
        // Only in a string is this byte replaced, by three others.
        if recode(&with(0xff)).is_some_and(|it| it.len() == body.len() + 2) {
            body[at] = b't';
        } else if recode(&with(0)) == Some(with(0)) {
            body[at] = 0;
        }
    }
    Some(body)
}

fn seeds() -> Vec<Vec<u8>> {
    CODECS.iter().flat_map(Codec::samples).collect()
}
