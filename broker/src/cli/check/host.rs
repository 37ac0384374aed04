//! Judges the facts about a host.

use std::{io, path::Path};

use super::finding::{Finding, size};
use crate::{
    config::Config,
    platform::{EngineChoice, FolderFacts, HostFacts},
};

const FIRST_KERNEL_FOR_URING: (u32, u32) = (6, 1);
/// Half go to connections and half to storage.
const AMPLE_OPEN_FILES: u64 = 16_384;
const LOCKED_BYTES_PER_RING: u64 = 512 << 10;
const AMPLE_FREE_BYTES: u64 = 2 << 30;
/// Clocks that the kernel cannot read without a trip to the hardware.
const SLOW_CLOCKS: [&str; 3] = ["hpet", "acpi_pm", "jiffies"];
/// The start of 2025. A clock that shows less has never been set.
const EARLIEST_UNIX_SECONDS: u64 = 1_735_689_600;

/// What the settings ask of the host.
#[derive(Default)]
pub(super) struct Needs {
    engine: EngineChoice,
    cores: u64,
    memory_bytes: u64,
}

impl Needs {
    pub(super) fn of(config: &Config, cores: usize) -> Self {
        // Fetches may take half as much again.
        let budgets = (0..cores).map(|index| config.core(index).memory_bytes as u64 / 2 * 3);
        let memory_bytes = budgets.fold(0, u64::saturating_add);
        Self { engine: config.io_engine, cores: cores as u64, memory_bytes }
    }
}

pub(super) fn findings(host: &HostFacts, needs: &Needs) -> Vec<Finding> {
    let mut findings = vec![kernel(host), io_uring(host, needs), open_files(host)];
    findings.push(locked_memory(host, needs));
    findings.extend(host.memory_bytes.map(|bytes| memory(bytes, needs)));
    findings.push(clock(host));
    let slow_clock = host.clock_source.as_deref().filter(|source| SLOW_CLOCKS.contains(source));
    findings.extend(slow_clock.map(|source| {
        Finding::warning(
            format!("the clock source is {source}, which is slow to read"),
            "boot with clocksource=tsc, or kvm-clock in a virtual machine",
        )
    }));
    findings
}

fn kernel(HostFacts { kernel, .. }: &HostFacts) -> Finding {
    let mut numbers = kernel.split(|it: char| !it.is_ascii_digit()).map(str::parse::<u32>);
    match (numbers.next(), numbers.next()) {
        (Some(Ok(major)), Some(Ok(minor))) if (major, minor) < FIRST_KERNEL_FOR_URING => {
            let fact = format!("Linux {kernel} is too old for the io_uring engine");
            Finding::warning(fact, "upgrade to Linux 6.1 or later")
        }
        _ => Finding::fine(format!("Linux {kernel}")),
    }
}

fn io_uring(host: &HostFacts, needs: &Needs) -> Finding {
    match (&host.io_uring, needs.engine) {
        (Ok(()), EngineChoice::Epoll) => Finding::warning(
            "io_uring works here, but io.engine=epoll, which costs more CPU",
            "remove io.engine",
        ),
        (Ok(()), _) => Finding::fine("io_uring works"),
        (Err(_), EngineChoice::Epoll) => {
            Finding::fine("io_uring is not needed with io.engine=epoll")
        }
        (Err(why), EngineChoice::Auto) => {
            Finding::warning("the node would fall back to epoll, which costs more CPU", why)
        }
        (Err(why), EngineChoice::Uring) => Finding::error("io.engine=uring cannot work here", why),
    }
}

fn open_files(host: &HostFacts) -> Finding {
    match host.open_file_limit {
        Some(limit) if limit < AMPLE_OPEN_FILES => Finding::warning(
            format!("open files are limited to {limit}, so connections to under {}", limit / 2),
            "raise the hard limit to 100000 or more: LimitNOFILE in the systemd unit, \
             --ulimit nofile for Docker, or nofile in /etc/security/limits.conf",
        ),
        Some(limit) => Finding::fine(format!("{limit} open files")),
        None => Finding::fine("open files are not limited"),
    }
}

fn locked_memory(host: &HostFacts, needs: &Needs) -> Finding {
    // The controller has a ring too.
    let needed = LOCKED_BYTES_PER_RING * (needs.cores + 1);
    match host.locked_memory_limit {
        Some(limit) if limit < needed && needs.engine != EngineChoice::Epoll => Finding::warning(
            format!(
                "locked memory is limited to {}, and io_uring may need {}",
                size(limit),
                size(needed)
            ),
            "raise it: LimitMEMLOCK in the systemd unit, --ulimit memlock for Docker, or `ulimit -l`",
        ),
        Some(limit) => Finding::fine(format!("{} of locked memory", size(limit))),
        None => Finding::fine("locked memory is not limited"),
    }
}

fn memory(bytes: u64, needs: &Needs) -> Finding {
    let fact = format!(
        "{} of memory, of which requests may take {}",
        size(bytes),
        size(needs.memory_bytes)
    );
    match needs.memory_bytes > bytes / 2 {
        true => Finding::warning(
            format!("{fact}, leaving little for the page cache"),
            "lower core.memory.bytes or core.count, or raise the memory limit",
        ),
        false => Finding::fine(fact),
    }
}

fn clock(host: &HostFacts) -> Finding {
    let fix = "run a time service on the host, as with `timedatectl set-ntp true`";
    match host.is_clock_synchronised {
        _ if host.unix_seconds < EARLIEST_UNIX_SECONDS => Finding::warning(
            "the clock is years behind, which upsets retention and certificates",
            fix,
        ),
        Some(false) => Finding::warning(
            "the clock is not synchronised, and retention and timestamps follow it",
            fix,
        ),
        Some(true) => Finding::fine("the clock is synchronised"),
        None => Finding::fine("the clock is set; the host does not say whether it is synchronised"),
    }
}

pub(super) fn folder(path: &Path, facts: io::Result<FolderFacts>) -> Finding {
    let (path, elsewhere) = (path.display(), "point log.dirs and metadata.log.dir elsewhere");
    let facts = match facts {
        Ok(facts) => facts,
        Err(error) => return Finding::error(format!("{path} cannot be read: {error}"), elsewhere),
    };
    let nearest = facts.nearest.display();
    let room = format!("{path} has {} free of {}", size(facts.free_bytes), size(facts.total_bytes));
    let make_room = "free some space, or use a larger disk";
    match facts {
        FolderFacts { is_folder: false, .. } => Finding::error(
            format!("{path} cannot be a folder, since {nearest} is a file"),
            format!("remove that file, or {elsewhere}"),
        ),
        FolderFacts { is_writable: false, .. } => Finding::error(
            format!("{path} cannot be written by this user"),
            format!("give {nearest} to the user who runs the node, and check as that user"),
        ),
        FolderFacts { free_bytes: 0, .. } => Finding::error(room, make_room),
        FolderFacts { is_in_memory: true, .. } => Finding::warning(
            format!("{room}, but is in memory and empty after a reboot"),
            elsewhere,
        ),
        FolderFacts { is_remote: true, .. } => Finding::warning(
            format!("{room}, but is on NFS, where locks and syncs are less sure"),
            elsewhere,
        ),
        FolderFacts { free_bytes, total_bytes, .. }
            if free_bytes < AMPLE_FREE_BYTES.max(total_bytes / 20) =>
        {
            Finding::warning(format!("{room}, and a full disk takes no records"), make_room)
        }
        _ => Finding::fine(room),
    }
}

#[cfg(test)]
mod tests {
    use super::{super::finding::Level, *};

    /// Those that are not fine.
    fn complaints(settings: &str, change: fn(&mut HostFacts)) -> Vec<(Level, String)> {
        let mut host = HostFacts {
            kernel: "6.12.3-1-amd64".into(),
            io_uring: Ok(()),
            open_file_limit: Some(524_288),
            locked_memory_limit: Some(8 << 20),
            memory_bytes: Some(8 << 30),
            unix_seconds: 1_800_000_000,
            is_clock_synchronised: Some(true),
            clock_source: Some("tsc".into()),
        };
        change(&mut host);
        let findings = findings(&host, &Needs::of(&Config::from_text(settings).unwrap(), 4));
        let bad = findings.into_iter().filter(|finding| finding.level != Level::Fine);
        bad.map(|finding| (finding.level, finding.to_string())).collect()
    }

    #[test]
    fn each_weakness_of_a_host_gets_one_warning_with_its_fix() {
        type Case = (fn(&mut HostFacts), &'static str);
        let cases: [Case; 8] = [
            (|host| host.kernel = "5.15.0-91-generic".into(), "fix: upgrade to Linux 6.1"),
            (|host| host.io_uring = Err("allow it".into()), "fix: allow it"),
            (|host| host.open_file_limit = Some(1024), "LimitNOFILE"),
            (|host| host.locked_memory_limit = Some(2 << 20), "may need 2.5 MiB"),
            (|host| host.memory_bytes = Some(512 << 20), "fix: lower core.memory.bytes"),
            (|host| host.is_clock_synchronised = Some(false), "timedatectl"),
            (|host| host.unix_seconds = 86_400, "years behind"),
            (|host| host.clock_source = Some("hpet".into()), "clocksource=tsc"),
        ];
        assert_eq!(complaints("", |_| ()), []);
        for (change, said) in cases {
            let found = complaints("", change);
            assert!(matches!(&found[..], [(Level::Warning, it)] if it.contains(said)), "{found:?}");
        }
    }

    #[test]
    fn a_missing_io_uring_matters_as_much_as_the_engine_setting_says() {
        let forbid = |host: &mut HostFacts| host.io_uring = Err(String::new());
        assert_eq!(complaints("io.engine=uring", forbid)[0].0, Level::Error);
        assert_eq!(complaints("io.engine=epoll", forbid), []);
    }

    #[test]
    fn a_folder_that_cannot_take_records_is_an_error_and_a_risky_one_a_warning() {
        let level = |change: fn(&mut FolderFacts)| {
            let mut facts = FolderFacts {
                nearest: "/var".into(),
                is_folder: true,
                is_writable: true,
                free_bytes: 100 << 30,
                total_bytes: 1 << 40,
                is_in_memory: false,
                is_remote: false,
            };
            change(&mut facts);
            folder(Path::new("/var/data"), Ok(facts)).level
        };
        assert_eq!(level(|_| ()), Level::Fine);
        assert_eq!(level(|it| it.is_writable = false), Level::Error);
        assert_eq!(level(|it| it.free_bytes = 0), Level::Error);
        assert_eq!(level(|it| it.free_bytes = 10 << 30), Level::Warning);
        assert_eq!(level(|it| it.is_in_memory = true), Level::Warning);
    }
}
