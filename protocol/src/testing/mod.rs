//! The tests that `api!` gives every message. The `kafka-protocol` crate is their oracle.

mod fields;
mod sample;

use std::any::type_name;
use std::fmt::Debug;

use bytes::{Bytes, BytesMut};
use fastrand::Rng;
use kafka_protocol::protocol::{Decodable, Encodable};

use self::fields::fields;
pub(crate) use self::sample::{Sample, Sampler};
use crate::codec::Format;
use crate::{DecodeError, Encoder, Message, Request, RequestHeader, frame};

const SEEDS: u64 = 24;

pub(crate) fn check_message<R, M, Oracle>()
where
    R: Request,
    M: Message + Sample + Debug,
    Oracle: Decodable + Encodable + Debug,
{
    M::check_defaults();
    for version in R::VERSIONS {
        for seed in 0..SEEDS {
            let case = format!("{} v{version}, seed {seed}", type_name::<M>());
            check_round_trip::<M, Oracle>(&Sampler::new(seed, None).sample(), version, &case);
            if R::VERSIONS.contains(&(version + 1)) {
                let mut sampler = Sampler::new(seed, Some(Format::of(R::KEY, version)));
                check_downgrade::<M, Oracle>(&sampler.sample(), version, &case);
            }
        }
    }
    for version in [R::VERSIONS.start() - 1, R::VERSIONS.end() + 1] {
        let refusal = M::decode(Bytes::new(), version).unwrap_err();
        assert_eq!(refusal, DecodeError::UnsupportedVersion(version));
    }
}

/// Both sides must read the same values under the same names, and write the same bytes.
fn check_round_trip<M, Oracle>(message: &M, version: i16, case: &str)
where
    M: Message + Debug,
    Oracle: Decodable + Encodable + Debug,
{
    let bytes = encode(message, version);
    let theirs: Oracle = oracle_decode(bytes.clone(), version, case);
    assert_eq!(oracle_encode(&theirs, version, case), bytes, "{case}");
    let ours = M::decode(bytes.clone(), version).expect(case);
    assert_eq!(fields(&ours), fields(&theirs), "{case}");
    assert_eq!(encode(&ours, version), bytes, "{case}");
}

/// A tagged field that we wrongly leave out of a version passes a round trip. So the oracle learns
/// its value from the next version, and decides for itself whether to write it.
fn check_downgrade<M: Message, Oracle: Decodable + Encodable>(
    message: &M,
    version: i16,
    case: &str,
) {
    let newer = encode(message, version + 1);
    let theirs: Oracle = oracle_decode(newer.clone(), version + 1, case);
    let ours = M::decode(newer, version + 1).expect(case);
    assert_eq!(encode(&ours, version), oracle_encode(&theirs, version, case), "{case}");
}

pub(crate) fn check_default<Ours: Default + Debug, Oracle: Default + Debug>() {
    let mut both = [fields(&Ours::default()), fields(&Oracle::default())];
    // Kafka's default for records is null, and the oracle's is empty.
    both.iter_mut().for_each(|fields| fields.retain(|field| !field.contains(".records")));
    assert_eq!(both[0], both[1]);
}

fn encode(message: &impl Message, version: i16) -> Bytes {
    let mut out = Encoder::new();
    message.encode(&mut out, version);
    out.take().0
}

fn oracle_decode<Oracle: Decodable>(mut bytes: Bytes, version: i16, case: &str) -> Oracle {
    let message = Oracle::decode(&mut bytes, version).expect(case);
    assert!(bytes.is_empty(), "{case}: bytes are left over");
    message
}

fn oracle_encode(message: &impl Encodable, version: i16, case: &str) -> Bytes {
    let mut bytes = BytesMut::new();
    message.encode(&mut bytes, version).expect(case);
    bytes.freeze()
}

pub(crate) fn decode_damaged_frames<R: Request<Response: Sample> + Sample>() {
    for version in R::VERSIONS {
        let mut sampler = Sampler::new(version as u64, None);
        let mut out = Encoder::new();
        frame::encode_request::<R>(&mut out, 1, "client", version, &sampler.sample());
        check_damage(out.take().0.slice(4..), |frame| {
            let (header, body) = RequestHeader::decode(frame)?;
            Ok(encode(&R::decode(body, header.api_version)?, header.api_version))
        });
        frame::encode_response::<R>(&mut out, 1, version, &sampler.sample());
        check_damage(out.take().0.slice(4..), |frame| {
            Ok(encode(&frame::decode_response::<R>(frame, version)?.1, version))
        });
    }
}

fn check_damage(frame: Bytes, decode: impl Fn(Bytes) -> Result<Bytes, DecodeError>) {
    decode(frame.clone()).expect("the frame is whole");
    let mut random = Rng::with_seed(frame.len() as u64);
    for _ in 0..200 {
        let cut = frame.slice(..random.usize(..frame.len()));
        assert_eq!(decode(cut), Err(DecodeError::Truncated));

        let mut damaged = frame.to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..damaged.len());
            let byte = [0, 1, 0x7f, 0x80, 0xff, random.u8(..)][random.usize(..6)];
            let end = damaged.len().min(at + random.usize(1..6));
            damaged[at..end].fill(byte);
        }
        if let Ok(encoded) = decode(damaged.into()) {
            // Bad UTF-8 may triple, and nothing else grows.
            assert!(encoded.len() <= 3 * frame.len());
        }
    }
}
