//! A node's admin listener.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};

use super::{Node, PATIENCE, wait_until};

/// Sends any bytes, and returns the status and the body.
pub fn http(address: SocketAddr, request: &[u8]) -> io::Result<(u16, String)> {
    let mut stream = TcpStream::connect_timeout(&address, PATIENCE)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(request)?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    let (head, body) = reply.split_once("\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
    if !request.starts_with(b"HEAD") {
        assert!(head.contains(&format!("Content-Length: {}\r\n", body.len())), "{head}");
    }
    Ok((head["HTTP/1.1 ".len()..][..3].parse().unwrap(), body.to_owned()))
}

/// One scrape. Names are without `corelane_`.
#[derive(Debug)]
pub struct Metrics {
    /// All that were announced, also those without a sample.
    pub names: BTreeSet<String>,
    values: BTreeMap<String, f64>,
}

impl Metrics {
    /// Insists on what Prometheus does: a metric's samples follow its type, and none comes twice.
    fn parse(page: &str) -> Self {
        let (mut names, mut values, mut name) = (BTreeSet::new(), BTreeMap::new(), "?");
        for line in page.split_terminator('\n').filter(|line| !line.starts_with("# HELP ")) {
            if let Some(announced) = line.strip_prefix("# TYPE ") {
                name = announced.split(' ').next().unwrap();
                assert!(names.insert(name.trim_start_matches("corelane_").to_owned()), "{line}");
                continue;
            }
            assert!(line.starts_with(name), "`{line}` stands under {name}");
            let (series, value) = line.trim_start_matches("corelane_").rsplit_once(' ').unwrap();
            assert_eq!(values.insert(series.to_owned(), value.parse().unwrap()), None, "{line}");
        }
        Self { names, values }
    }

    /// Of a series as it is written, like `topic_size_bytes{topic="a"}`.
    pub fn get(&self, series: &str) -> Option<f64> {
        self.values.get(series).copied()
    }

    /// The values of all series that start so.
    pub fn all(&self, start: &str) -> Vec<f64> {
        self.values.iter().filter(|(it, _)| it.starts_with(start)).map(|(_, it)| *it).collect()
    }
}

impl Node {
    pub fn try_get(&self, path: &str) -> io::Result<(u16, String)> {
        http(self.admin_address(), format!("GET {path} HTTP/1.1\r\nHost: node\r\n\r\n").as_bytes())
    }

    /// With each partition's metrics.
    pub fn metrics(&self) -> Metrics {
        self.metrics_at("/metrics?detail=partitions")
    }

    pub fn metrics_at(&self, path: &str) -> Metrics {
        let (status, page) = self.try_get(path).unwrap();
        assert_eq!(status, 200, "{page}");
        Metrics::parse(&page)
    }

    /// Waits until a series has this value.
    #[track_caller]
    pub fn await_metric(&self, series: &str, value: impl Into<f64>) {
        let value = value.into();
        wait_until(&format!("{series} is {value}"), || self.metrics().get(series) == Some(value));
    }
}
