//! Starts nodes and talks to them.

/// A message with these fields, and defaults for the rest.
macro_rules! message {
    ($($type:ident)::+ { $($field:ident: $value:expr),* $(,)? }) => {{
        let mut message = $($type)::+::default();
        $(message.$field = $value;)*
        message
    }};
}

mod admin;
mod batch;
mod client;
mod cluster;
mod codec;
mod codes;
mod files;
mod greetings;
mod jvm;
mod load;
mod login;
mod node;
mod port;
mod process;
mod programs;
mod requests;
pub mod settings;
mod shapes;
mod tls;

use std::thread;
use std::time::{Duration, Instant, SystemTime};

pub use admin::*;
pub use batch::*;
pub use client::*;
pub use cluster::*;
pub use codec::*;
pub use codes::*;
pub use files::*;
pub use greetings::*;
pub use jvm::*;
pub use load::*;
pub use login::*;
pub use node::*;
pub use port::*;
pub use process::*;
pub use programs::*;
pub use requests::*;
pub use shapes::*;
pub use tls::*;

/// How long anything may take before it counts as hung. Generous, for busy machines.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub const HOUR_MS: i64 = 3_600_000;
pub const DAY_MS: i64 = 24 * HOUR_MS;

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

pub fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is missing from:\n{text}");
    }
}
