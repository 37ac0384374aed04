//! The fuzz targets for the library crates. The broker has its own. See `docs/fuzzing.md`.

mod batch;
mod memory_disk;
#[cfg(test)]
mod mutation;
mod quorum_messages;
mod raft_log;
mod recovery;
mod target;

pub use self::target::Target;

pub const TARGETS: &[Target] =
    &[batch::TARGET, recovery::TARGET, raft_log::TARGET, quorum_messages::TARGET];

pub fn within_memory(max_mib: u64, run: impl FnOnce()) {
    let peak = allocation_counter::measure(run).bytes_max;
    assert!(peak <= max_mib << 20, "the input took {peak} bytes, over {max_mib} MiB");
}

/// Makes a libFuzzer program that runs the target named by `FUZZ_TARGET`, after writing its known
/// inputs to the folder `FUZZ_CORPUS`. Without a target it lists them.
#[macro_export]
macro_rules! engine {
    ($targets:expr) => {
        static CHOSEN: std::sync::LazyLock<usize> = std::sync::LazyLock::new(|| {
            let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
            $targets.iter().position(|target| target.name == name).unwrap_or_else(|| {
                $targets.iter().for_each(|target| println!("{}", target.name));
                std::process::exit(0)
            })
        });

        fn prepare() {
            let target = &$targets[*CHOSEN];
            let Ok(corpus) = std::env::var("FUZZ_CORPUS") else { return };
            for (number, input) in target.known_inputs().iter().enumerate() {
                std::fs::write(format!("{corpus}/known-{number}"), input).expect("a writable corpus");
            }
        }

        libfuzzer_sys::fuzz_target!(init: prepare(), |input: &[u8]| {
            let target = &$targets[*CHOSEN];
            $crate::within_memory(target.max_mib, || (target.run)(input));
        });
    };
}

#[test]
fn every_seed_and_finding_passes() {
    for target in TARGETS {
        for input in target.known_inputs() {
            within_memory(target.max_mib, || (target.run)(&input));
        }
    }
}

#[test]
#[ignore = "a campaign; see docs/fuzzing.md"]
fn mutated_seeds_pass() {
    mutation::run(TARGETS);
}
