//! `corelane start`: from arguments to a running node.

#![expect(
    clippy::disallowed_types,
    reason = "the settings file is read before there is a platform"
)]

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    config::{Config, ConfigError, SettingsFile},
    node::{
        self, NodeError,
        layout::{Layout, LayoutError},
    },
    platform,
};

const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// Kafka's server.properties. Without one, the node listens on localhost:9092 and keeps its
    /// data in ./corelane-data
    file: Option<PathBuf>,
    /// Set a key, over the file's value; may be repeated
    #[arg(long = "override", value_name = "KEY=VALUE", value_parser = parse_override)]
    overrides: Vec<(String, String)>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum StartError {
    #[error("cannot read the settings file {path}: {source}")]
    Unreadable { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Layout(#[from] LayoutError),
    #[error("cannot start the first core: {0}")]
    Platform(io::Error),
    #[error(transparent)]
    Node(#[from] NodeError),
}

pub(super) fn run(arguments: &Arguments) -> Result<(), StartError> {
    let config = Arc::new(load_config(arguments)?);
    let layout = Layout::plan(&config, &platform::available_cpus())?;
    let (engine, controller) = (config.io_engine, layout.controller.clone());
    let outcome =
        platform::run_main_core(engine, controller, async |io| node::run(io, config, layout).await);
    Ok(outcome.map_err(StartError::Platform)??)
}

fn load_config(arguments: &Arguments) -> Result<Config, StartError> {
    let file = arguments.file.as_ref().map(|path| match read_bounded(path) {
        Ok(content) => Ok((path.to_string_lossy(), content)),
        Err(source) => Err(StartError::Unreadable { path: path.clone(), source }),
    });
    let file = file.transpose()?;
    let file = file.as_ref().map(|(name, content)| SettingsFile { name, content });
    let mut warnings = Vec::new();
    let config = Config::load(file, &arguments.overrides, &mut warnings);
    for warning in warnings {
        tracing::warn!("{warning}");
    }
    Ok(config?)
}

fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut content)?;
    if content.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is over 1 MiB, too large for a server.properties"));
    }
    Ok(content)
}

fn parse_override(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=').map(|(key, value)| (key.trim(), value)) {
        Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
        _ => Err("write it as key=value, like num.partitions=3"),
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::cli::{self, Command};

    fn parse(words: &[&str]) -> Result<Arguments, clap::Error> {
        let parsed = cli::Arguments::try_parse_from(["corelane", "start"].iter().chain(words))?;
        let Command::Start(arguments) = parsed.command;
        Ok(arguments)
    }

    #[test]
    fn overrides_may_stand_on_either_side_of_the_file_and_win_over_it() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        io::Write::write_all(&mut file, b"num.partitions=2\nnode.id=5").unwrap();
        let path = file.path().to_str().unwrap();
        let words = ["--override", "num.partitions=3", path, "--override=broker.rack=a=b"];

        let config = load_config(&parse(&words).unwrap()).unwrap();

        assert_eq!((config.num_partitions, config.node_id.0), (3, 5));
        assert_eq!(config.broker_rack.as_deref(), Some("a=b"));
    }

    #[test]
    fn an_override_without_a_key_and_a_value_is_refused() {
        for text in ["num.partitions", "=3"] {
            assert!(parse(&["--override", text]).unwrap_err().to_string().contains("key=value"));
        }
    }

    #[test]
    fn a_missing_or_oversized_file_is_refused_by_name() {
        let dir = tempfile::tempdir().unwrap();
        File::create(dir.path().join("large")).unwrap().set_len(MAX_FILE_BYTES + 1).unwrap();
        for (name, cause) in [("missing", "No such file"), ("large", "over 1 MiB")] {
            let arguments = Arguments { file: Some(dir.path().join(name)), overrides: Vec::new() };
            let error = load_config(&arguments).unwrap_err().to_string();
            assert!(error.contains(name) && error.contains(cause), "{error}");
        }
    }
}
