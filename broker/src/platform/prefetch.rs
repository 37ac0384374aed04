//! Asks the CPU to bring memory into its cache ahead of use.

const LINE_BYTES: usize = 64;

/// Only a hint, and none at all on other processors than x86-64.
pub fn prefetch<T>(memory: &[T]) {
    for line in memory.iter().step_by((LINE_BYTES / size_of::<T>()).max(1)) {
        hint(line);
    }
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
fn hint<T>(place: &T) {
    use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
    // SAFETY: every x86-64 processor has SSE, and a prefetch neither reads a value nor faults.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(place).cast()) }
}

#[cfg(not(target_arch = "x86_64"))]
fn hint<T>(_place: &T) {}
