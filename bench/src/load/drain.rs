//! Reads a topic flat out in small steps, between which other work gets its turn.
//!
//! A reply takes milliseconds to copy and check. Done in one go, that would be the tail of every
//! latency that the same CPU measures.

use std::io::{ErrorKind, Read, Write};

use anyhow::{Result, bail, ensure};
use bytes::{Bytes, BytesMut};
use corelane_protocol::batch::BatchHeader;
use corelane_protocol::messages::fetch::FetchRequest;
use corelane_protocol::{Encoder, frame};
use mio::net::TcpStream;

use super::STALL_LIMIT;
use super::consumer::{VERSIONS, fetch_request, read_reply};
use super::history::History;
use crate::cluster::{CLIENT_ID, Connection, MAX_REPLY_BYTES};
use crate::tls::Channel;

const STEP_BYTES: usize = 32 << 10;

/// One connection to one leader.
pub struct Drain {
    stream: Channel<TcpStream>,
    version: i16,
    request: FetchRequest,
    reply: BytesMut,
}

impl Drain {
    pub fn connect(leader: &str, topic: &str, partitions: &[u32]) -> Result<Self> {
        let (connection, request) = (Connection::open(leader)?, fetch_request(topic, partitions));
        let asked = request.topics[0].partitions.iter().map(|it| it.partition_max_bytes as usize);
        let usual_bytes = asked.sum::<usize>().min(request.max_bytes as usize) + (1 << 20);
        Ok(Self {
            version: connection.version::<FetchRequest>(VERSIONS)?,
            stream: connection.into_nonblocking()?,
            request,
            reply: Bytes::from(vec![u8::MAX; usual_bytes]).into(),
        })
    }

    /// Reads from the start until `ends`, and calls `between` after each step with the bytes that
    /// it received.
    pub fn run(
        &mut self,
        history: &mut History,
        ends: &[i64],
        between: &mut impl FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        let mut has_asked = self.ask(ends)?;
        while has_asked {
            let len = self.receive(between)?;
            let (reply, mut found) = (std::mem::take(&mut self.reply).freeze(), Vec::new());
            read_reply(reply.slice(..len), self.version, |partition, bytes| {
                found.push((partition, bytes));
                Ok(())
            })?;
            ensure!(found.iter().any(|(_, bytes)| !bytes.is_empty()), "the log ends too soon");
            // As the Java consumer does, it asks for more before it looks at the records.
            found.iter().for_each(|(partition, bytes)| self.move_past(*partition, bytes));
            has_asked = self.ask(ends)?;
            for (partition, mut bytes) in found {
                while history.take_batch(partition, &mut bytes, drop)?.is_some() {
                    between(0)?;
                }
            }
            self.reply = reply.into();
        }
        Ok(())
    }

    fn move_past(&mut self, partition: u32, mut batches: &[u8]) {
        let mut asked = self.request.topics[0].partitions.iter_mut();
        let Some(asked) = asked.find(|it| it.partition as u32 == partition) else { return };
        while let Some(header) = BatchHeader::parse(batches)
            && batches.split_off(..header.size()).is_some()
        {
            asked.fetch_offset = header.next_offset().0;
        }
    }

    /// Sends a request, unless all has been read.
    fn ask(&mut self, ends: &[i64]) -> Result<bool> {
        let asked = &self.request.topics[0].partitions;
        if asked.iter().all(|it| it.fetch_offset >= ends[it.partition as usize]) {
            return Ok(false);
        }
        let mut out = Encoder::new();
        frame::encode_request(&mut out, 0, CLIENT_ID, self.version, &self.request);
        // The socket's buffer is empty, as the last request has been answered.
        self.stream.write_all(out.as_slice())?;
        self.stream.flush()?;
        Ok(true)
    }

    /// Says how much of `reply` it filled.
    fn receive(&mut self, between: &mut impl FnMut(usize) -> Result<()>) -> Result<usize> {
        let mut size = [0; 4];
        fill(&mut self.stream, &mut size, between)?;
        let size = u32::from_be_bytes(size) as usize;
        ensure!(size <= MAX_REPLY_BYTES, "a reply claims to be {size} bytes long");
        self.reply.resize(size.max(self.reply.len()), 0);
        fill(&mut self.stream, &mut self.reply[..size], between)?;
        Ok(size)
    }
}

fn fill(
    stream: &mut impl Read,
    mut space: &mut [u8],
    between: &mut impl FnMut(usize) -> Result<()>,
) -> Result<()> {
    let started = std::time::Instant::now();
    while !space.is_empty() {
        let step = space.len().min(STEP_BYTES);
        let received = match stream.read(&mut space[..step]) {
            Ok(0) => bail!("the broker closed the connection"),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                ensure!(started.elapsed() < STALL_LIMIT, "no reply came in {STALL_LIMIT:?}");
                0
            }
            read => read?,
        };
        space = &mut space[received..];
        between(received)?;
    }
    Ok(())
}
