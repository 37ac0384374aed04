//! Facts about the host, for `corelane check`. Asking for them changes nothing.

use std::{
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use rustix::{
    fs::{Access, access, statfs, statvfs},
    process::{Resource, getrlimit},
};

use super::start::probe_uring;

const TMPFS: i64 = 0x0102_1994;
const NFS: i64 = 0x6969;
const CLOCK_SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";

/// A limit is `None` where there is none, and any other fact where the host does not tell.
#[derive(Clone, Debug)]
pub struct HostFacts {
    pub kernel: String,
    /// The error names cause and fix.
    pub io_uring: Result<(), String>,
    /// The hard limit, to which a node raises its own.
    pub open_file_limit: Option<u64>,
    pub locked_memory_limit: Option<u64>,
    /// The host's memory, or the cgroup's limit if that is lower.
    pub memory_bytes: Option<u64>,
    pub unix_seconds: u64,
    pub is_clock_synchronised: Option<bool>,
    pub clock_source: Option<String>,
}

/// Those of a folder, or of the nearest one above it if it has yet to be made.
#[derive(Clone, Debug)]
pub struct FolderFacts {
    pub nearest: PathBuf,
    pub is_folder: bool,
    pub is_writable: bool,
    pub free_bytes: u64,
    pub total_bytes: u64,
    pub is_in_memory: bool,
    pub is_remote: bool,
}

impl HostFacts {
    pub fn gather() -> Self {
        let read = |path: &Path| fs::read_to_string(path).ok();
        Self {
            kernel: rustix::system::uname().release().to_string_lossy().into_owned(),
            io_uring: probe_uring().map_err(|error| error.to_string()),
            open_file_limit: getrlimit(Resource::Nofile).maximum,
            locked_memory_limit: getrlimit(Resource::Memlock).current,
            memory_bytes: memory_bytes(read),
            unix_seconds: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs()),
            is_clock_synchronised: is_clock_synchronised(),
            clock_source: read(Path::new(CLOCK_SOURCE)).map(|name| name.trim().to_owned()),
        }
    }
}

impl FolderFacts {
    pub fn gather(folder: &Path) -> std::io::Result<Self> {
        let folder = std::path::absolute(folder)?;
        let nearest = folder.ancestors().find(|path| path.exists()).unwrap_or(&folder);
        let space = statvfs(nearest)?;
        #[allow(clippy::useless_conversion, reason = "its type differs between architectures")]
        let kind = i64::try_from(statfs(nearest)?.f_type).unwrap_or(0);
        Ok(Self {
            nearest: nearest.to_owned(),
            is_folder: nearest.is_dir(),
            is_writable: access(nearest, Access::WRITE_OK | Access::EXEC_OK).is_ok(),
            free_bytes: space.f_bavail.saturating_mul(space.f_frsize),
            total_bytes: space.f_blocks.saturating_mul(space.f_frsize),
            is_in_memory: kind == TMPFS,
            is_remote: kind == NFS,
        })
    }
}

fn is_clock_synchronised() -> Option<bool> {
    // SAFETY: all zeroes is a valid `timex`, and with no mode set the call only fills it in.
    let state = unsafe { libc::adjtimex(&mut std::mem::zeroed()) };
    (state >= 0).then_some(state != libc::TIME_ERROR)
}

fn memory_bytes(read: impl Fn(&Path) -> Option<String>) -> Option<u64> {
    let number = |text: &str| text.trim().parse::<u64>().ok();
    let installed = read(Path::new("/proc/meminfo")).and_then(|info| {
        let line = info.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
        Some(number(line.trim_end_matches("kB"))? * 1024)
    });
    let memberships = read(Path::new("/proc/self/cgroup")).unwrap_or_default();
    let limits = memberships.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max"),
            "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        groups.filter_map(|group| number(&read(&Path::new(mount).join(group).join(file))?)).min()
    });
    limits.chain(installed).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_the_least_of_the_hosts_and_the_limits_of_the_groups_above() {
        let files = [
            ("/proc/meminfo", "MemTotal:        8000 kB\nMemFree: 1 kB\n"),
            ("/proc/self/cgroup", "0::/pod/app\n"),
            ("/sys/fs/cgroup/pod/app/memory.max", "max\n"),
            ("/sys/fs/cgroup/pod/memory.max", "4096\n"),
        ];
        let given = |files: &[(&str, &str)]| {
            memory_bytes(|path| {
                files.iter().find(|(name, _)| Path::new(name) == path).map(|it| it.1.to_owned())
            })
        };

        assert_eq!(given(&files), Some(4096));
        assert_eq!(given(&files[..3]), Some(8_192_000));
    }
}
