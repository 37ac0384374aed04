//! Apache Kafka's own jars, for side-by-side runs and for testing with its tools.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

/// The release of Apache Kafka that Corelane is compared with.
pub const VERSION: &str = "4.1.2";

const ARTIFACTS: [(&str, &str, &str); 3] = [
    ("org.apache.kafka", "kafka_2.13", VERSION),
    ("org.apache.kafka", "kafka-tools", VERSION),
    ("org.slf4j", "slf4j-simple", "1.7.36"),
];

/// A folder that holds Kafka's broker, its tools and all that they depend on.
#[derive(Clone, Debug)]
pub struct KafkaJars {
    dir: PathBuf,
}

impl KafkaJars {
    /// Finds the jars in the user's cache folder, and has Maven download them the first time.
    /// Any number of threads and processes may call this at once.
    pub fn fetch() -> Result<Self> {
        require("java", "Java 17 or newer (on Debian: apt install default-jre-headless)")?;
        let cache = cache_dir(env::var_os("XDG_CACHE_HOME"), env::var_os("HOME"))?;
        let dir = cache.join(format!("kafka-{VERSION}"));
        fill_once(&dir, download)?;
        Ok(Self { dir })
    }

    /// A `java` command that runs `main_class`; add the program's arguments to it.
    pub fn java(&self, main_class: &str) -> Command {
        self.java_with(&[], main_class)
    }

    /// As [`KafkaJars::java`], with options for the JVM itself.
    pub fn java_with(&self, jvm_options: &[&str], main_class: &str) -> Command {
        let mut java = Command::new("java");
        java.args(jvm_options).arg("-cp").arg(self.class_path()).arg(main_class);
        java
    }

    /// The entry for a Java class path that stands for all the jars.
    pub fn class_path(&self) -> PathBuf {
        self.dir.join("*")
    }
}

fn cache_dir(xdg_cache_home: Option<OsString>, home: Option<OsString>) -> Result<PathBuf> {
    let root = match xdg_cache_home.filter(|dir| !dir.is_empty()) {
        Some(dir) => PathBuf::from(dir),
        None => Path::new(&home.context("set XDG_CACHE_HOME or HOME, to cache Kafka's jars in")?)
            .join(".cache"),
    };
    Ok(std::path::absolute(root.join("corelane"))?)
}

fn require(program: &str, what_to_install: &str) -> Result<()> {
    let path = env::var_os("PATH").unwrap_or_default();
    if !env::split_paths(&path).any(|dir| dir.join(program).is_file()) {
        bail!("Apache Kafka needs `{program}`, which is not on PATH; install {what_to_install}");
    }
    Ok(())
}

/// Makes `dir` with `fill` unless it exists. It appears by a rename, so it is never half full.
fn fill_once(dir: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    if dir.is_dir() {
        return Ok(());
    }
    let parent = dir.parent().context("the cache folder has no parent")?;
    fs::create_dir_all(parent).with_context(|| format!("cannot create {}", parent.display()))?;
    let lock = File::create(parent.join("download.lock"))
        .with_context(|| format!("cannot write to {}", parent.display()))?;
    lock.lock()?;
    if !dir.is_dir() {
        let scratch = tempfile::tempdir_in(parent)?;
        let staged = scratch.path().join("jars");
        fs::create_dir(&staged)?;
        fill(&staged)?;
        fs::rename(staged, dir)?;
    }
    Ok(())
}

fn download(into: &Path) -> Result<()> {
    require("mvn", "Maven (on Debian: apt install maven)")?;
    eprintln!("Downloading Apache Kafka {VERSION} with Maven (only this once)");
    let project = tempfile::tempdir()?;
    fs::write(project.path().join("pom.xml"), pom())?;
    let output = Command::new("mvn")
        .args(["--batch-mode", "--quiet", "dependency:copy-dependencies"])
        .arg(format!("-DoutputDirectory={}", into.display()))
        .current_dir(project.path())
        .stdin(Stdio::null())
        .output()
        .context("cannot run mvn")?;
    if !output.status.success() {
        bail!(
            "Maven could not download Apache Kafka {VERSION}; check its access to a repository:\n{}{}",
            String::from_utf8_lossy(&output.stdout),
            String::from_utf8_lossy(&output.stderr),
        );
    }
    Ok(())
}

fn pom() -> String {
    let coordinates = |(group, artifact, version): (&str, &str, &str)| {
        format!(
            "<groupId>{group}</groupId><artifactId>{artifact}</artifactId><version>{version}</version>"
        )
    };
    let dependencies =
        ARTIFACTS.map(|artifact| format!("<dependency>{}</dependency>", coordinates(artifact)));
    format!(
        "<project><modelVersion>4.0.0</modelVersion>{}<dependencies>{}</dependencies></project>",
        coordinates(("corelane", "kafka-jars", "1")),
        dependencies.concat(),
    )
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn callers_that_race_fill_the_cache_once_and_all_see_it_whole() {
        let cache = tempfile::tempdir().unwrap();
        let dir = cache.path().join("kafka");
        let fills = AtomicUsize::new(0);
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    let fill = |into: &Path| {
                        fills.fetch_add(1, Ordering::Relaxed);
                        Ok(fs::write(into.join("a.jar"), "jar")?)
                    };
                    fill_once(&dir, fill).unwrap();
                    assert!(dir.join("a.jar").is_file());
                });
            }
        });
        assert_eq!(fills.into_inner(), 1);
    }

    #[test]
    fn a_failed_download_leaves_no_cache_behind() {
        let cache = tempfile::tempdir().unwrap();
        let dir = cache.path().join("kafka");
        assert!(fill_once(&dir, |_| bail!("no network")).is_err());
        assert!(!dir.exists());
    }

    #[test]
    fn an_empty_xdg_cache_home_falls_back_to_the_home_folder() {
        let dir = cache_dir(Some("".into()), Some("/home/ada".into())).unwrap();
        assert_eq!(dir, Path::new("/home/ada/.cache/corelane"));
    }
}
