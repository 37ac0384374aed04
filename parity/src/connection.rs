//! A blocking connection, and waiting.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::wire::Schemas;

/// What stands in for a reply where the broker hung up.
const CLOSED: &str = "closed";
const NO_REPLY: &str = "no reply";

/// Waits are counted in slices and not by the clock, so that a stalled machine fails none.
const SLICE: Duration = Duration::from_millis(50);
const SLICES: u32 = 600;
const MAX_REPLY_BYTES: usize = 64 << 20;

/// Says whether the condition came to hold.
pub fn wait_until(holds: &mut dyn FnMut() -> Result<bool>) -> Result<bool> {
    for attempt in 1..=SLICES {
        if holds()? {
            return Ok(true);
        }
        thread::sleep(SLICE.min(Duration::from_micros(300) * attempt));
    }
    Ok(false)
}

pub struct Connection<'a> {
    schemas: &'a Schemas,
    stream: TcpStream,
    last_id: i32,
    /// The API, version and correlation id of each reply that is due.
    due: VecDeque<(String, i16, i32)>,
}

impl<'a> Connection<'a> {
    pub fn open(schemas: &'a Schemas, port: u16) -> Result<Self> {
        let stream = TcpStream::connect(("127.0.0.1", port)).context("cannot connect")?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(SLICE))?;
        Ok(Self { schemas, stream, last_id: 0, due: VecDeque::new() })
    }

    pub fn call(&mut self, api: &str, version: i16, body: &Value) -> Result<Value> {
        self.send(api, version, body, 0)?;
        self.receive()
    }

    pub fn send(&mut self, api: &str, version: i16, body: &Value, cut_bytes: usize) -> Result<()> {
        self.last_id += 1;
        let mut frame = self.schemas.encode_request(api, version, self.last_id, body)?;
        frame.truncate(frame.len() - cut_bytes);
        // If the broker has hung up, the next read says so.
        let _ = self.stream.write_all(&[&(frame.len() as u32).to_be_bytes(), &frame[..]].concat());
        if api == "Produce" && body["acks"].as_i64().unwrap_or(0) == 0 {
            // It has no reply. That to the next request shows whether the connection survived.
            return self.send(
                "ListPartitionReassignments",
                0,
                &serde_json::json!({"topics": []}),
                0,
            );
        }
        self.due.push_back((api.to_owned(), version, self.last_id));
        Ok(())
    }

    /// A tree of fields, or a text that says why there is none.
    pub fn receive(&mut self) -> Result<Value> {
        let (api, version, id) = self.due.pop_front().context("no reply is due")?;
        let frame = self.read(4).and_then(|size| {
            self.read(size.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
        });
        Ok(match frame.map(|frame| self.schemas.decode_reply(&api, version, id, &frame)) {
            Ok(Ok(tree)) => tree,
            Ok(Err(error)) => format!("malformed: {error:#}").into(),
            Err(stand_in) => stand_in.into(),
        })
    }

    fn read(&mut self, count: usize) -> Result<Vec<u8>, &'static str> {
        if count > MAX_REPLY_BYTES {
            return Err("malformed: its size is absurd");
        }
        let (mut bytes, mut filled, mut slices) = (vec![0; count], 0, 0);
        while filled < count {
            match self.stream.read(&mut bytes[filled..]).map_err(|error| error.kind()) {
                Ok(read @ 1..) => filled += read,
                Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) if slices < SLICES => {
                    slices += 1
                }
                Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => return Err(NO_REPLY),
                _ => return Err(CLOSED),
            }
        }
        Ok(bytes)
    }
}
