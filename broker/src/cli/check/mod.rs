//! `corelane check`: says what a start with these settings on this host would run into.

mod finding;
mod host;
mod layout;

use std::{
    collections::BTreeSet,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
};

use self::finding::{Finding, Level};
use super::{
    environment,
    start::{parse_override, read_config},
};
use crate::{
    config::{Config, Role},
    node::layout::Layout,
    platform::{self, CoreSpec, EngineChoice, FolderFacts, HostFacts},
    transport::Transport,
};

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// The server.properties to check. Without one, the settings of a plain `corelane start`
    file: Option<PathBuf>,
    /// Set a key, over the file's value; may be repeated
    #[arg(long = "override", value_name = "KEY=VALUE", value_parser = parse_override)]
    overrides: Vec<(String, String)>,
    /// Also take KAFKA_* variables, as `start --environment` does
    #[arg(long)]
    environment: bool,
}

/// Fails if there is an error, but not for warnings.
pub(super) fn run(Arguments { file, overrides, environment }: &Arguments) -> ExitCode {
    let mut warnings = Vec::new();
    let variables = if *environment { environment::variables() } else { Ok(Vec::new()) };
    let config = variables
        .map_err(Into::into)
        .and_then(|variables| read_config(file.as_deref(), variables, overrides, &mut warnings));
    let mut settings: Vec<_> = warnings.into_iter().map(ignored_setting).collect();
    let (mut table, mut cores, mut on_host) = (String::new(), Vec::new(), Vec::new());
    let (cpus, facts) = (platform::available_cpus(), HostFacts::gather());
    // Whatever is wrong with the settings, the host is still worth a look.
    let mut needs = host::Needs::default();
    match &config {
        Err(error) => settings.push(Finding::error(error, "")),
        Ok(config) => {
            let name = file.as_ref().map_or("the defaults".into(), |file| file.to_string_lossy());
            settings.insert(0, Finding::fine(format!("{name}: node {}", config.node_id)));
            settings.extend(certificates(config));
            match Layout::plan(config, &cpus) {
                Err(error) => cores.push(Finding::error(error, "")),
                Ok(mut layout) => {
                    if !config.process_roles.contains(&Role::Broker) {
                        layout.cores.clear();
                    }
                    table = layout::table(config, &layout, &cpus);
                    cores = layout::findings(config, &layout, &cpus);
                    needs = host::Needs::of(config, layout.cores.len());
                }
            }
            on_host.extend(folders(config));
        }
    }
    on_host.splice(..0, host::findings(&facts, &needs));

    let all = || settings.iter().chain(&cores).chain(&on_host);
    let count = |level| all().filter(|finding| finding.level == level).count();
    let (errors, warnings) = (count(Level::Error), count(Level::Warning));
    let lines = |findings: &[Finding]| findings.iter().map(Finding::to_string).collect::<String>();
    let mut report = format!("Settings\n{}", lines(&settings));
    if config.is_ok() {
        report += &format!("\nCores\n{table}{}", lines(&cores));
    }
    report += &format!("\nHost\n{}\nErrors: {errors}. Warnings: {warnings}.\n", lines(&on_host));
    // A reader that has gone away has no use for the rest.
    _ = io::stdout().write_all(report.as_bytes());
    if errors == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn ignored_setting(warning: String) -> Finding {
    let is_idle_key = warning.contains(" is ignored");
    Finding::warning(warning, if is_idle_key { "correct the key, or remove it" } else { "" })
}

/// Loads them as a start does.
fn certificates(config: &Config) -> Option<Finding> {
    let core = CoreSpec { name: "check".to_owned(), cpu: None };
    let load = async |io| Transport::start(&io, &Arc::new(config.clone())).await.err();
    match platform::run_main_core(EngineChoice::Epoll, core, load) {
        Ok(refusal) => refusal.map(|error| Finding::error(error, "")),
        Err(error) => Some(Finding::error(format!("cannot start a core: {error}"), "")),
    }
}

fn folders(config: &Config) -> Vec<Finding> {
    let for_records =
        config.log_dirs.iter().filter(|_| config.process_roles.contains(&Role::Broker));
    let all: BTreeSet<_> = for_records.chain([&config.metadata_log_dir]).collect();
    all.into_iter().map(|path| host::folder(path, FolderFacts::gather(path))).collect()
}
