//! Headers, gaps and the limits of the codec. Each message's own layout is tested beside it.

use bytes::Bytes;
use corelane_protocol::messages::api_versions::{
    ApiVersion, ApiVersionsRequest, ApiVersionsResponse,
};
use corelane_protocol::messages::delete_topics::{DeletableTopicResult, DeleteTopicsResponse};
use corelane_protocol::messages::fetch::{
    FetchRequest, FetchResponse, FetchableTopicResponse, PartitionData,
};
use corelane_protocol::messages::find_coordinator::{
    FindCoordinatorRequest, FindCoordinatorResponse,
};
use corelane_protocol::messages::metadata::{
    MetadataRequest, MetadataRequestTopic, MetadataResponse, MetadataResponseTopic,
};
use corelane_protocol::messages::produce::{
    PartitionProduceData, ProduceRequest, TopicProduceData,
};
use corelane_protocol::{
    ApiKey, DecodeError, Encoder, ErrorCode, Message, Records, Request, RequestHeader, frame,
};
use kafka_protocol::messages as oracle;
use kafka_protocol::protocol::Decodable;

fn join(parts: &[&[u8]]) -> Bytes {
    parts.concat().into()
}

fn encode(message: &impl Message, version: i16) -> Bytes {
    let mut out = Encoder::new();
    message.encode(&mut out, version);
    out.take().0
}

fn round_trip<M: Message>(message: &M, version: i16) -> M {
    M::decode(encode(message, version), version).unwrap()
}

fn without_size(out: &mut Encoder) -> Bytes {
    let bytes = out.take().0;
    assert_eq!(bytes[..4], (bytes.len() as u32 - 4).to_be_bytes());
    bytes.slice(4..)
}

fn check_headers<R: Request>() {
    let api = oracle::ApiKey::try_from(R::KEY.0).unwrap();
    let mut out = Encoder::new();
    for version in R::VERSIONS {
        frame::encode_request(&mut out, 7, "client", version, &R::default());
        let mut bytes = without_size(&mut out);
        let (ours, body) = RequestHeader::decode(bytes.clone()).unwrap();
        let theirs =
            oracle::RequestHeader::decode(&mut bytes, api.request_header_version(version)).unwrap();
        assert_eq!(
            (theirs.request_api_key, theirs.request_api_version, theirs.correlation_id),
            (R::KEY.0, version, 7)
        );
        let client_id = Some("client".into());
        assert_eq!(
            ours,
            RequestHeader { api_key: R::KEY, api_version: version, correlation_id: 7, client_id }
        );
        assert_eq!((&body, &bytes), (&encode(&R::default(), version), &body));

        frame::encode_response::<R>(&mut out, 8, version, &R::Response::default());
        let mut bytes = without_size(&mut out);
        assert_eq!(frame::decode_response::<R>(bytes.clone(), version).unwrap().0, 8);
        let theirs =
            oracle::ResponseHeader::decode(&mut bytes, api.response_header_version(version))
                .unwrap();
        assert_eq!((theirs.correlation_id, bytes), (8, encode(&R::Response::default(), version)));
    }
}

#[test]
fn headers_agree_with_another_implementation() {
    check_headers::<ApiVersionsRequest>();
    check_headers::<MetadataRequest>();
    check_headers::<ProduceRequest>();
}

#[test]
fn api_keys_and_error_codes_agree_with_another_implementation() {
    let as_camel_case = |name: &str| name.replace('_', "").to_lowercase();
    for api in oracle::ApiKey::iter() {
        let key = ApiKey(api as i16);
        assert_eq!(as_camel_case(key.name()), format!("{api:?}").to_lowercase());
        for version in api.valid_versions().min..=api.valid_versions().max {
            assert_eq!(
                version >= key.first_flexible(),
                api.request_header_version(version) == 2,
                "{key}"
            );
        }
    }
    for code in (-1..=133).filter(|&code| code != 0) {
        let theirs = kafka_protocol::ResponseError::try_from_code(code).unwrap();
        assert_eq!(as_camel_case(ErrorCode(code).name()), format!("{theirs:?}").to_lowercase());
    }
}

#[test]
fn an_api_versions_request_from_the_future_gives_its_correlation_id() {
    for rest in [&b""[..], b"\0\x01c", b"\0\x01c\xff\xff\xff\xff\xff\xff", b"\x7f\xff"] {
        let (header, _) =
            RequestHeader::decode(join(&[&[0, 18, 0, 99, 0, 0, 0, 5], rest])).unwrap();
        assert_eq!(
            (header.api_key, header.api_version, header.correlation_id),
            (ApiKey::API_VERSIONS, 99, 5)
        );
    }
}

#[test]
fn a_refusal_of_api_versions_is_read_as_version_0() {
    let refusal = ApiVersionsResponse {
        error_code: ErrorCode::UNSUPPORTED_VERSION,
        api_keys: vec![ApiVersion { api_key: 18, min_version: 0, max_version: 2 }],
        ..Default::default()
    };
    let mut out = Encoder::new();
    frame::encode_response::<ApiVersionsRequest>(&mut out, 5, 0, &refusal);
    assert_eq!(
        frame::decode_response::<ApiVersionsRequest>(without_size(&mut out), 4),
        Ok((5, refusal))
    );
}

#[test]
fn the_header_of_an_unknown_api_still_names_the_client() {
    let (header, _) =
        RequestHeader::decode(join(&[&[3, 231, 0, 1, 0, 0, 0, 5, 0, 2], b"me?"])).unwrap();
    assert_eq!((header.api_key, header.client_id), (ApiKey(999), Some("me".into())));
}

#[test]
fn bad_utf8_is_replaced_rather_than_refused() {
    let (header, _) =
        RequestHeader::decode(join(&[&[0, 3, 0, 1, 0, 0, 0, 5, 0, 2], b"a\xff"])).unwrap();
    assert_eq!(header.client_id, Some("a\u{fffd}".into()));
}

#[test]
fn filling_the_gaps_gives_the_frames_that_inline_records_give() {
    let encode_twice = |records: fn(usize) -> Records, version| {
        let partitions =
            [300, 0, 5].map(|len| PartitionData { records: records(len), ..Default::default() });
        let topic = FetchableTopicResponse { partitions: partitions.into(), ..Default::default() };
        let response = FetchResponse { responses: vec![topic], ..Default::default() };
        let mut out = Encoder::new();
        frame::encode_response::<FetchRequest>(&mut out, 1, version, &response);
        frame::encode_response::<FetchRequest>(&mut out, 2, version, &response);
        out.take()
    };
    for version in FetchRequest::VERSIONS {
        let (bytes, gaps) = encode_twice(Records::Gap, version);
        assert_eq!(gaps.len(), 4);
        let mut filled = bytes.to_vec();
        for gap in gaps.iter().rev() {
            filled.splice(gap.at..gap.at, vec![b'r'; gap.len]);
        }
        assert_eq!(filled, encode_twice(|len| Records::Inline(vec![b'r'; len].into()), version).0);
    }
}

#[test]
fn produced_records_are_a_slice_of_the_request() {
    let partition = PartitionProduceData { index: 0, records: Some(vec![1; 100].into()) };
    let topic = TopicProduceData { partition_data: vec![partition], ..Default::default() };
    let body = encode(&ProduceRequest { topic_data: vec![topic], ..Default::default() }, 9);
    let request = ProduceRequest::decode(body.clone(), 9).unwrap();
    let records = request.topic_data[0].partition_data[0].records.as_ref().unwrap();
    assert!(body.as_ptr_range().contains(&records.as_ptr()));
}

#[test]
fn null_is_written_only_from_the_version_that_allows_it() {
    let all_topics = MetadataRequest { topics: None, ..Default::default() };
    assert_eq!([0, 1].map(|version| round_trip(&all_topics, version).topics), [Some(vec![]), None]);

    let empty_then_null = [Some("".into()), None];
    let topics = Some(vec![MetadataRequestTopic { name: None, ..Default::default() }]);
    let request = MetadataRequest { topics, ..Default::default() };
    assert_eq!(
        [9, 10].map(|version| round_trip(&request, version).topics.unwrap().remove(0).name),
        empty_then_null
    );

    let topics = vec![MetadataResponseTopic { name: None, ..Default::default() }];
    let response = MetadataResponse { topics, ..Default::default() };
    assert_eq!(
        [11, 12].map(|version| round_trip(&response, version).topics.remove(0).name),
        empty_then_null
    );

    let responses = vec![DeletableTopicResult { name: None, ..Default::default() }];
    let response = DeleteTopicsResponse { responses, ..Default::default() };
    assert_eq!(
        [5, 6].map(|version| round_trip(&response, version).responses.remove(0).name),
        empty_then_null
    );
}

#[test]
fn null_is_refused_where_the_version_does_not_allow_it() {
    assert_eq!(MetadataRequest::decode(join(&[&[0xff; 4]]), 0), Err(DecodeError::UnexpectedNull));
}

#[test]
fn unknown_tagged_fields_and_trailing_bytes_are_ignored() {
    let request =
        ApiVersionsRequest::decode(join(&[b"\x02a\x02b", &[1, 9, 2, 0xff, 0xff], b"more"]), 3)
            .unwrap();
    assert_eq!(request.client_software_version, "b");
}

#[test]
fn a_count_or_length_beyond_the_frame_is_refused() {
    let huge = &[0xff, 0xff, 0xff, 0xff, 0x07][..];
    for (body, version) in [
        (join(&[&i32::MAX.to_be_bytes(), &[0; 30]]), 1),
        (join(&[huge, &[0; 30]]), 12),
        (join(&[&[1, 0, 0], huge, &[0; 30]]), 12),
        (join(&[&[1, 0, 0, 1, 0], huge, &[0; 30]]), 12),
    ] {
        assert_eq!(MetadataRequest::decode(body, version), Err(DecodeError::Truncated));
    }
    assert_eq!(MetadataRequest::decode(join(&[&[0x80; 30]]), 12), Err(DecodeError::BadVarint));
}

#[test]
fn tiny_elements_cannot_inflate_a_frame_but_many_real_ones_fit() {
    let keys = |key: &'static str, count| {
        let request = FindCoordinatorRequest {
            coordinator_keys: vec![key.into(); count],
            ..Default::default()
        };
        FindCoordinatorRequest::decode(encode(&request, 4), 4)
            .map(|request| request.coordinator_keys.len())
    };
    assert_eq!(keys("", 100_000), Err(DecodeError::TooManyElements));
    assert_eq!(keys("group", 100_000), Ok(100_000));
}

#[test]
fn even_a_huge_frame_has_a_ceiling_on_its_elements() {
    let mut body = vec![0; 20 << 20];
    body[..4].copy_from_slice(&2_000_000_i32.to_be_bytes());
    assert_eq!(MetadataRequest::decode(body.into(), 1), Err(DecodeError::TooManyElements));
}

#[test]
fn a_string_over_32767_bytes_is_refused() {
    let decode = |length: &[u8], len| {
        ApiVersionsRequest::decode(join(&[length, &vec![b'a'; len], &[1, 0]]), 3)
    };
    assert!(decode(&[0x80, 0x80, 0x02], 32_767).is_ok());
    assert_eq!(decode(&[0x81, 0x80, 0x02], 32_768), Err(DecodeError::StringTooLong));
}

#[test]
fn an_overlong_message_is_cut_between_characters() {
    let response = FindCoordinatorResponse {
        error_message: Some("é".repeat(40_000).into()),
        ..Default::default()
    };
    for version in [2, 3] {
        assert_eq!(round_trip(&response, version).error_message, Some("é".repeat(16_383).into()));
    }
}
