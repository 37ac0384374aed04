//! As much HTTP/1 as a scraper and a probe need: one GET or HEAD on each connection.

use bytes::Bytes;

use crate::metrics::Detail;

pub(super) const MAX_HEAD_BYTES: usize = 16 * 1024;
const MAX_HEADERS: usize = 100;
const PLAIN: &str = "text/plain; charset=utf-8";
const PROMETHEUS: &str = "text/plain; version=0.0.4; charset=utf-8";
const PAGES: &str = "/metrics\n/metrics?detail=partitions\n/health/live\n/health/ready\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Page {
    Index,
    Metrics(Detail),
    Live,
    Ready,
}

#[derive(Debug)]
pub(super) struct Request {
    /// Or the refusal.
    pub page: Result<Page, Response>,
    pub wants_body: bool,
}

#[derive(Debug)]
pub(super) struct Response {
    status: &'static str,
    content_type: &'static str,
    body: Bytes,
}

/// `None` if more must arrive first.
pub(super) fn parse(received: &[u8]) -> Option<Request> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    let page = match request.parse(&received[..received.len().min(MAX_HEAD_BYTES)]) {
        Ok(httparse::Status::Partial) if received.len() < MAX_HEAD_BYTES => return None,
        Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
            Err(Response::plain("431 Request Header Fields Too Large", "send fewer headers\n"))
        }
        Err(_) => Err(Response::plain("400 Bad Request", "this port speaks plain HTTP/1\n")),
        Ok(_) if !matches!(request.method, Some("GET" | "HEAD")) => {
            Err(Response::plain("405 Method Not Allowed", "use GET\n"))
        }
        Ok(_) => find_page(request.path.unwrap_or_default()),
    };
    Some(Request { page, wants_body: request.method != Some("HEAD") })
}

fn find_page(target: &str) -> Result<Page, Response> {
    // Through a proxy, the target is a whole URL.
    let target = match target.strip_prefix("http://") {
        Some(url) => url.find('/').map_or("/", |start| &url[start..]),
        None => target,
    };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let detail = query.split('&').find_map(|pair| pair.strip_prefix("detail="));
    match (path.trim_end_matches('/'), detail) {
        ("", _) => Ok(Page::Index),
        ("/metrics", None | Some("topics")) => Ok(Page::Metrics(Detail::Topics)),
        ("/metrics", Some("partitions")) => Ok(Page::Metrics(Detail::Partitions)),
        ("/metrics", _) => {
            Err(Response::plain("400 Bad Request", "detail is topics or partitions\n"))
        }
        ("/health/live", _) => Ok(Page::Live),
        ("/health/ready", _) => Ok(Page::Ready),
        _ => Err(Response::plain("404 Not Found", format!("the pages are:\n{PAGES}"))),
    }
}

impl Response {
    fn plain(status: &'static str, body: impl Into<Bytes>) -> Self {
        Self { status, content_type: PLAIN, body: body.into() }
    }

    pub fn index() -> Self {
        Self::plain("200 OK", PAGES)
    }

    pub fn metrics(page: Option<Bytes>) -> Self {
        match page {
            Some(body) => Self { status: "200 OK", content_type: PROMETHEUS, body },
            None => Self::health(Err("cannot start a thread to write the page".to_owned())),
        }
    }

    pub fn health(health: Result<(), String>) -> Self {
        match health {
            Ok(()) => Self::plain("200 OK", "ok\n"),
            Err(why) => Self::plain("503 Service Unavailable", why + "\n"),
        }
    }

    pub fn encode(self, with_body: bool) -> Vec<Bytes> {
        let Self { status, content_type, body } = self;
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\n\
             Allow: GET, HEAD\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n",
            body.len()
        );
        [head.into()].into_iter().chain(with_body.then_some(body)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(request: &[u8]) -> Option<Result<Page, &'static str>> {
        parse(request).map(|request| request.page.map_err(|refusal| &refusal.status[..3]))
    }

    #[test]
    fn a_request_counts_only_once_its_head_is_whole() {
        let request = b"GET /metrics?a=b&detail=partitions HTTP/1.1\r\nHost: x\r\n\r\n";

        assert!((0..request.len()).all(|len| outcome(&request[..len]).is_none()));
        assert_eq!(outcome(request), Some(Ok(Page::Metrics(Detail::Partitions))));
    }

    #[test]
    fn odd_requests_get_the_page_or_the_status_that_fits() {
        let endless = [b"GET / HTTP/1.1\r\nA: ".as_slice(), &[b'a'; MAX_HEAD_BYTES]].concat();
        for (request, expected) in [
            (b"GET /health/live/ HTTP/1.0\n\n".as_slice(), Ok(Page::Live)),
            (b"HEAD http://node:9644/health/ready HTTP/1.1\r\n\r\n", Ok(Page::Ready)),
            (b"GET /../etc/passwd HTTP/1.1\r\n\r\n", Err("404")),
            (b"GET /metrics?detail=all HTTP/1.1\r\n\r\n", Err("400")),
            (b"POST /metrics HTTP/1.1\r\n\r\n", Err("405")),
            (b"PRI * HTTP/2.0\r\n\r\n", Err("400")),
            (b"\x16\x03\x01\x02\x00", Err("400")),
            (&endless, Err("431")),
        ] {
            assert_eq!(outcome(request), Some(expected), "{}", request.escape_ascii());
        }
    }
}
