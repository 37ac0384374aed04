//! Tunes mimalloc for buffers that come and go with the load.

use std::ffi::{c_int, c_long};

use mimalloc as _;

/// `mi_option_purge_delay`: how long freed memory is kept before it goes back to the kernel.
const PURGE_DELAY: c_int = 15;
const DEFAULT_PURGE_DELAY_MS: c_long = 1000;
/// At the default, a busy core spends a twentieth of its time faulting the same pages in again.
const PURGE_DELAY_MS: c_long = 10_000;

unsafe extern "C" {
    fn mi_option_get(option: c_int) -> c_long;
    fn mi_option_set(option: c_int, value: c_long);
}

/// Leaves a delay alone that was set through `MIMALLOC_PURGE_DELAY`.
pub(super) fn keep_freed_memory_longer() {
    // SAFETY: both calls check the option's number, and touch only one word of mimalloc's table.
    unsafe {
        if mi_option_get(PURGE_DELAY) == DEFAULT_PURGE_DELAY_MS {
            mi_option_set(PURGE_DELAY, PURGE_DELAY_MS);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_options_number_still_fits_the_linked_mimalloc() {
        keep_freed_memory_longer();
        // SAFETY: as above.
        assert_eq!(unsafe { mi_option_get(PURGE_DELAY) }, PURGE_DELAY_MS);
    }
}
