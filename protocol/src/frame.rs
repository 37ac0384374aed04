//! Whole requests and responses: a size, a header and a message.

use bytes::{Buf, Bytes};

use crate::codec::{Format, Reader, Wire};
use crate::messages::api_versions::ApiVersionsRequest;
use crate::{ApiKey, DecodeError, Encoder, ErrorCode, Message, Request, Str};

/// Headers keep the old form of a string in every version.
const HEADER: Format = Format { version: 0, flexible: false };
const NO_TAGGED_FIELDS: [u8; 1] = [0];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestHeader {
    pub api_key: ApiKey,
    pub api_version: i16,
    pub correlation_id: i32,
    pub client_id: Option<Str>,
}

impl RequestHeader {
    /// Splits a frame, without its size, into header and body. Whether the API and version are
    /// served is for the caller to check.
    pub fn decode(mut frame: Bytes) -> Result<(Self, Bytes), DecodeError> {
        let mut reader = Reader::new(&frame, HEADER);
        let mut header = Self {
            api_key: ApiKey(i16::read(&mut reader)?),
            api_version: i16::read(&mut reader)?,
            correlation_id: i32::read(&mut reader)?,
            client_id: None,
        };
        let client_id = Str::read_nullable(&mut reader);
        // A newer client is owed an answer, whatever the rest of its header looks like.
        if header.is_unknown_api_versions() {
            header.client_id = client_id.unwrap_or_default();
            return Ok((header, Bytes::new()));
        }
        header.client_id = client_id?;
        if Format::of(header.api_key, header.api_version).flexible {
            reader.skip_tagged_fields()?;
        }
        frame.advance(frame.len() - reader.remaining());
        Ok((header, frame))
    }

    fn is_unknown_api_versions(&self) -> bool {
        self.api_key == ApiKey::API_VERSIONS
            && !ApiVersionsRequest::VERSIONS.contains(&self.api_version)
    }
}

pub fn encode_request<R: Request>(
    out: &mut Encoder,
    correlation_id: i32,
    client_id: &str,
    version: i16,
    request: &R,
) {
    out.frame(|out| {
        out.put(R::KEY.0.to_be_bytes());
        out.put(version.to_be_bytes());
        out.put(correlation_id.to_be_bytes());
        out.string(Some(client_id), HEADER);
        if version >= R::FIRST_FLEXIBLE {
            out.put(NO_TAGGED_FIELDS);
        }
        request.encode(out, version);
    });
}

pub fn encode_response<R: Request>(
    out: &mut Encoder,
    correlation_id: i32,
    version: i16,
    response: &R::Response,
) {
    out.frame(|out| {
        out.put(correlation_id.to_be_bytes());
        if response_header_has_tags::<R>(version) {
            out.put(NO_TAGGED_FIELDS);
        }
        response.encode(out, version);
    });
}

/// Gives the correlation id and message of a frame without its size.
pub fn decode_response<R: Request>(
    mut frame: Bytes,
    version: i16,
) -> Result<(i32, R::Response), DecodeError> {
    let mut reader = Reader::new(&frame, HEADER);
    let correlation_id = i32::read(&mut reader)?;
    if response_header_has_tags::<R>(version) {
        reader.skip_tagged_fields()?;
    }
    frame.advance(frame.len() - reader.remaining());
    // A broker that does not know this version of ApiVersions says so in version 0.
    let refused = R::KEY == ApiKey::API_VERSIONS
        && frame.starts_with(&ErrorCode::UNSUPPORTED_VERSION.0.to_be_bytes());
    let response = R::Response::decode(frame, if refused { 0 } else { version })?;
    Ok((correlation_id, response))
}

/// A client reads the ApiVersions response before it knows what the broker speaks, so that header
/// never changes.
fn response_header_has_tags<R: Request>(version: i16) -> bool {
    version >= R::FIRST_FLEXIBLE && R::KEY != ApiKey::API_VERSIONS
}
