//! Finds workloads and suites by name or by path.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Workload;
use super::file::{Document, advice, parse};

const MAX_NESTING: usize = 8;

macro_rules! files_in {
    ($folder:literal: $($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../", $folder, "/", $name, ".yaml")))),*]
    };
}

const WORKLOADS: &[(&str, &str)] = files_in!("workloads":
    "tiny", "16k", "keyed", "1m", "synced", "lz4", "zstd", "hot", "three-groups", "fetch",
    "java", "java-fetch", "latency", "half-peak", "backlog", "tls-ingest", "tls-fetch",
    "commits", "settle", "transactions",
    "replicated", "replicated-latency", "replicated-half-peak", "failover", "failover-controller",
);
const SUITES: &[(&str, &str)] =
    files_in!("suites": "all", "one-node", "three-nodes", "coordinators");

pub fn built_in(name: &str) -> Option<Workload> {
    match parse(name, built_in_text(name)?).expect("the built-in files are valid") {
        Document::Workload(workload) => Some(*workload),
        Document::Suite(_) => None,
    }
}

/// A line about each built-in suite and workload, or the file of the one that is named.
pub fn listing(name: Option<&str>) -> Result<String> {
    if let Some(name) = name {
        let text = built_in_text(name).map(str::to_owned);
        return text.with_context(|| format!("{name} is not built in; {}", advice_on(name)));
    }
    let line = |&(name, text): &(&str, &str)| {
        let description = text.lines().find_map(|line| line.strip_prefix("description: "));
        format!("  {name:<22}{}\n", description.unwrap_or_default())
    };
    let [suites, workloads] = [SUITES, WORKLOADS].map(|it| it.iter().map(line).collect::<String>());
    Ok(format!("Suites:\n{suites}\nWorkloads:\n{workloads}"))
}

fn advice_on(wrong: &str) -> String {
    let names: Vec<_> = SUITES.iter().chain(WORKLOADS).map(|&(name, _)| name).collect();
    advice(wrong, &names, "the built-in ones are")
}

fn built_in_text(name: &str) -> Option<&'static str> {
    WORKLOADS.iter().chain(SUITES).find(|(known, _)| *known == name).map(|&(_, text)| text)
}

/// The workloads that `entries` stand for, in order and each once. An entry is a built-in name,
/// a file or a folder of files.
pub fn select(entries: &[impl AsRef<str>]) -> Result<Vec<Workload>> {
    let mut selection = Selection::default();
    entries.iter().try_for_each(|entry| selection.add_entry(entry.as_ref(), Path::new(""), 0))?;
    Ok(selection.0)
}

#[derive(Default)]
struct Selection(Vec<Workload>);

impl Selection {
    fn add_entry(&mut self, entry: &str, base: &Path, depth: usize) -> Result<()> {
        ensure!(depth <= MAX_NESTING, "{entry} leads back to itself; take it out of its suite");
        if let Some(text) = built_in_text(entry) {
            return self.add_document(parse(entry, text)?, base, depth);
        }
        let path = base.join(entry);
        if !path.exists() {
            let advice = advice_on(entry);
            bail!("{} is no workload, suite, file or folder; {advice}", path.display());
        }
        let files = if path.is_dir() { yaml_files_in(&path)? } else { vec![path] };
        files.iter().try_for_each(|file| self.add_file(file, depth))
    }

    fn add_file(&mut self, path: &Path, depth: usize) -> Result<()> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let document =
            fs::read_to_string(path).map_err(Into::into).and_then(|it| parse(&name, &it));
        let document = document.with_context(|| format!("cannot use {}", path.display()))?;
        self.add_document(document, path.parent().unwrap_or(path), depth)
    }

    fn add_document(&mut self, document: Document, base: &Path, depth: usize) -> Result<()> {
        match document {
            Document::Suite(entries) => {
                entries.iter().try_for_each(|entry| self.add_entry(entry, base, depth + 1))?;
            }
            Document::Workload(new) => match self.0.iter().find(|old| old.name == new.name) {
                Some(old) => {
                    ensure!(*old == *new, "two workloads are called {}; rename one", new.name)
                }
                None => self.0.push(*new),
            },
        }
        Ok(())
    }
}

fn yaml_files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries =
        fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let is_yaml = |path: &PathBuf| path.extension().is_some_and(|it| it == "yaml" || it == "yml");
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).filter(is_yaml).collect();
    ensure!(!files.is_empty(), "{} holds no .yaml file", folder.display());
    files.sort();
    Ok(files)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn names(entries: &[&str]) -> Result<Vec<String>> {
        Ok(select(entries)?.into_iter().map(|workload| workload.name).collect())
    }

    #[test]
    fn the_suite_of_all_has_every_file_of_the_folder() {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/workloads");
        let [built_in, on_disk] =
            ["all", folder].map(|it| BTreeSet::from_iter(names(&[it]).unwrap()));
        assert_eq!(built_in, on_disk);
    }

    #[test]
    fn a_suite_of_ones_own_finds_its_files_beside_itself_and_repeats_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let suite = dir.path().join("nightly.yaml");
        fs::write(&suite, "workloads: [wide.yaml, coordinators, commits]").unwrap();
        fs::write(dir.path().join("wide.yaml"), "partitions: 999").unwrap();
        let found = names(&[suite.to_str().unwrap()]).unwrap();
        assert_eq!(found, ["wide", "commits", "settle", "transactions"]);
    }

    #[test]
    fn a_wrong_entry_is_refused_with_its_file_and_the_fix() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("own.yaml");
        for (text, expected) in [
            ("workloads: [own.yaml]", "own.yaml leads back to itself"),
            ("workloads: [keyd]", "did you mean `keyed`?"),
            ("name: tiny", "two workloads are called tiny"),
            ("colour: teal", "own.yaml: unknown field `colour`"),
        ] {
            fs::write(&file, text).unwrap();
            let error = format!("{:#}", names(&["tiny", file.to_str().unwrap()]).unwrap_err());
            assert!(error.contains(expected), "{error}");
        }
    }
}
