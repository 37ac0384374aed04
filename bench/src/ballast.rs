//! Hands the broker's writes memory that was in use a moment ago.
//!
//! A virtual machine may return free memory to its host within seconds, and writing to such
//! memory then costs ten times as much. That would measure the hypervisor, at random.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

/// How far the freed memory stays ahead of what was acknowledged.
const LEAD_BYTES: u64 = 32 << 20;
/// The generator waits while a step is freed, so it must be short.
const STEP_BYTES: u64 = 2 << 20;

/// Clean page cache, held by a file that is all hole and so takes no room on the disk.
pub struct Ballast {
    file: File,
    full_bytes: u64,
    held_bytes: u64,
}

impl Ballast {
    pub fn new(dir: &Path, round_bytes: u64) -> io::Result<Self> {
        let file = tempfile::tempfile_in(dir)?;
        Ok(Self { file, full_bytes: round_bytes + LEAD_BYTES, held_bytes: 0 })
    }

    pub fn refill(&mut self) -> io::Result<()> {
        self.file.set_len(self.full_bytes)?;
        self.file.seek(SeekFrom::Start(self.held_bytes))?;
        let mut scratch = vec![0; 256 << 10];
        while self.file.read(&mut scratch)? > 0 {}
        self.held_bytes = self.full_bytes;
        Ok(())
    }

    /// Frees memory for what follows the `stored_bytes` written since the refill.
    pub fn make_room(&mut self, stored_bytes: u64) -> io::Result<()> {
        let freed = (stored_bytes + LEAD_BYTES).next_multiple_of(STEP_BYTES);
        let keep = self.full_bytes.saturating_sub(freed);
        if keep < self.held_bytes {
            self.file.set_len(keep)?;
            self.held_bytes = keep;
        }
        Ok(())
    }
}
