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

use super::{
    environment::{self, BadVariable},
    local_cluster::{self, LocalCluster, MAX_NODES},
    log_options::{AuditFileError, LogOptions},
};
use crate::{
    config::{Config, ConfigError, SettingsFile, Variable},
    node::{
        self, NodeError,
        format::{FirstVoters, FormatError},
        layout::{Layout, LayoutError},
    },
    platform::{self, Io},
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
    /// Also take KAFKA_* variables and CLUSTER_ID, as the Apache Kafka container image does
    #[arg(long, conflicts_with = "nodes")]
    environment: bool,
    /// Run a local cluster of this many nodes, with its data in ./corelane-cluster
    #[arg(long, conflicts_with = "file", value_parser = clap::value_parser!(u16).range(1..=MAX_NODES.into()))]
    nodes: Option<u16>,
    /// With --nodes: the first broker's port. Each node takes two ports from here on
    #[arg(long, requires = "nodes", default_value_t = 9092, value_parser = clap::value_parser!(u16).range(1..=65_500))]
    port: u16,
    #[arg(long, hide = true)]
    pub launched_as: Option<u16>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum StartError {
    #[error("cannot read the settings file {path}: {source}")]
    Unreadable { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Environment(#[from] BadVariable),
    #[error(transparent)]
    AuditFile(#[from] AuditFileError),
    #[error(transparent)]
    Layout(#[from] LayoutError),
    #[error("cannot start the first core: {0}")]
    Platform(io::Error),
    #[error(transparent)]
    Node(#[from] NodeError),
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error("cannot start a node's process: {0}")]
    Launch(io::Error),
    #[error("node {0} has failed; its message is above")]
    LocalNode(usize),
}

pub(super) fn run(arguments: &Arguments, log: LogOptions) -> Result<(), StartError> {
    let Arguments { file, overrides, environment, nodes, port, launched_as } = arguments;
    if let Some(nodes) = *nodes {
        return LocalCluster { nodes, first_port: *port, overrides, log }.run();
    }
    if launched_as.is_some() {
        local_cluster::end_with_launcher()?;
    }
    let variables = if *environment { environment::variables()? } else { Vec::new() };
    let mut config =
        load_config_then(file.as_deref(), variables, overrides, |it| log.follow_settings(it))?;
    let cluster_id = if *environment { environment::cluster_id()? } else { None };
    if let Some(node) = launched_as.filter(|_| !config.is_given("admin.listener"))
        && let Some(address) = &mut config.admin.listener
    {
        address.port = address.port.saturating_add(node.saturating_sub(1));
    }
    let config = Arc::new(config);
    let layout = Layout::plan(&config, &platform::available_cpus())?;
    let (engine, controller) = (config.io_engine, layout.controller.clone());
    let run = async |io: Io| {
        if let Some(id) = cluster_id {
            match node::format::format(&io, &config, id, FirstVoters::NotYetKnown, &[]).await {
                Ok(()) | Err(FormatError::AlreadyFormatted { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(node::run(io, config, layout).await?)
    };
    platform::run_main_core(engine, controller, run).map_err(StartError::Platform)?
}

pub(super) fn load_config(
    file: Option<&Path>,
    overrides: &[(String, String)],
) -> Result<Config, StartError> {
    load_config_then(file, Vec::new(), overrides, |_| Ok(()))
}

/// `before_warnings` can set up the log that they go to.
fn load_config_then(
    file: Option<&Path>,
    variables: Vec<Variable>,
    overrides: &[(String, String)],
    before_warnings: impl FnOnce(&Config) -> Result<(), AuditFileError>,
) -> Result<Config, StartError> {
    let mut warnings = Vec::new();
    let config = read_config(file, variables, overrides, &mut warnings);
    config.as_ref().map_or(Ok(()), before_warnings)?;
    for warning in warnings {
        tracing::warn!("{warning}");
    }
    config
}

pub(super) fn read_config(
    file: Option<&Path>,
    variables: Vec<Variable>,
    overrides: &[(String, String)],
    warnings: &mut Vec<String>,
) -> Result<Config, StartError> {
    let file = file.map(|path| match read_bounded(path) {
        Ok(content) => Ok((path.to_string_lossy(), content)),
        Err(source) => Err(StartError::Unreadable { path: path.to_owned(), source }),
    });
    let file = file.transpose()?;
    let file = file.as_ref().map(|(name, content)| SettingsFile { name, content });
    Ok(Config::load_with(file, variables, overrides, warnings)?)
}

fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut content)?;
    if content.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is over 1 MiB, too large for a server.properties"));
    }
    Ok(content)
}

pub(super) fn parse_override(text: &str) -> Result<(String, String), &'static str> {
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
        let Command::Start(arguments) = parsed.command else { panic!("not `start`") };
        Ok(arguments)
    }

    #[test]
    fn overrides_may_stand_on_either_side_of_the_file_and_win_over_it() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        io::Write::write_all(&mut file, b"num.partitions=2\nnode.id=5").unwrap();
        let path = file.path().to_str().unwrap();
        let words = ["--override", "num.partitions=3", path, "--override=broker.rack=a=b"];

        let arguments = parse(&words).unwrap();
        let config = load_config(arguments.file.as_deref(), &arguments.overrides).unwrap();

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
            let error = load_config(Some(&dir.path().join(name)), &[]).unwrap_err().to_string();
            assert!(error.contains(name) && error.contains(cause), "{error}");
        }
    }
}
