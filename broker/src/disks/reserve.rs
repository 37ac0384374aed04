//! How much of a file system is kept from producers, and what its free space means.

use super::DirState;

const MIB: u64 = 1 << 20;
const MAX_BALLAST_BYTES: u64 = 16 * MIB;

#[derive(Clone, Copy, Debug)]
pub(super) struct Reserve(u64);

impl Reserve {
    pub(super) fn new(configured: Option<u64>, total_bytes: u64) -> Self {
        let default = (total_bytes / 100).clamp(32 * MIB, 1024 * MIB).min(total_bytes / 4);
        Self(configured.unwrap_or(default))
    }

    pub(super) fn bytes(self) -> u64 {
        self.0
    }

    /// The part that is held in a file, so that other programs cannot take it.
    pub(super) fn ballast_bytes(self) -> u64 {
        (self.0 / 4).min(MAX_BALLAST_BYTES)
    }

    /// How much may be written between two looks.
    pub(super) fn step_bytes(self) -> u64 {
        if self.0 == 0 { u64::MAX } else { self.0 / 16 }
    }

    /// Leaves a margin for what is written between two looks.
    pub(super) fn spare_bytes(self, available_bytes: u64) -> u64 {
        available_bytes.saturating_sub(self.0.saturating_add(self.0 / 4))
    }

    /// `available` includes the ballast. Coming back takes a margin, so that leaders do not flap.
    pub(super) fn judge(self, before: DirState, available_bytes: u64) -> DirState {
        let margin = if matches!(before, DirState::Low | DirState::Full) { self.0 / 4 } else { 0 };
        match available_bytes {
            bytes if bytes >= self.0.saturating_add(margin) => DirState::Online,
            bytes if bytes >= self.ballast_bytes() / 2 => DirState::Low,
            _ => DirState::Full,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{DirState::*, *};

    #[test]
    fn the_default_follows_the_size_of_the_file_system_within_bounds() {
        let mib = |total_mib| Reserve::new(None, total_mib * MIB).bytes() / MIB;
        assert_eq!([0, 64, 256, 10_000, 1 << 30].map(mib), [0, 16, 32, 100, 1024]);
    }

    #[test]
    fn produces_stop_at_the_reserve_and_resume_a_quarter_above_it() {
        let reserve = Reserve::new(Some(800), 0);
        assert_eq!(
            [800, 799, 100, 99].map(|it| reserve.judge(Online, it)),
            [Online, Low, Low, Full]
        );
        assert_eq!([999, 1000].map(|it| reserve.judge(Low, it)), [Low, Online]);
        assert_eq!(Reserve::new(Some(0), 1000).judge(Online, 0), Online);
    }
}
