//! One core's settings: `core.<n>.<setting>` over `core.<setting>`.

use std::time::Duration;

use regex_lite::{Regex, RegexBuilder};

use super::{
    Config, ConfigError, hints,
    setting::Setting,
    table,
    values::{self, Field},
};

const PREFIX: &str = "core.";
const PER_CORE: [&str; 6] =
    ["cpu", "memory.bytes", "spin.us", "ring.entries", "background.share", "topics"];
const LEAST_BACKGROUND_SHARE: f64 = 0.01;
const MAX_PATTERN_BYTES: usize = 1 << 18;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CoreTuning {
    pub cpu: Option<usize>,
    pub memory_bytes: usize,
    pub spin: Duration,
    pub ring_entries: u32,
    pub background_share: f64,
    pub topics: Option<String>,
}

impl CoreTuning {
    pub(crate) fn topic_pattern(&self) -> Option<Regex> {
        self.topics.as_deref().map(|pattern| compile(pattern).expect("it was checked"))
    }
}

impl Config {
    pub(crate) fn core(&self, index: usize) -> CoreTuning {
        CoreTuning {
            cpu: self.core_field(index, "cpu"),
            memory_bytes: self.core_field(index, "memory.bytes"),
            spin: Duration::from_micros(self.core_field(index, "spin.us")),
            ring_entries: self.core_field::<u32>(index, "ring.entries").next_power_of_two(),
            background_share: self.core_field(index, "background.share"),
            topics: self.core_field(index, "topics"),
        }
    }

    /// With several folders, those that work must go on while one hangs.
    pub(crate) fn writes_inline(&self) -> bool {
        self.cores.inline_writes.unwrap_or(self.log_dirs.len() == 1)
    }

    /// The key that gives a core this setting.
    pub(crate) fn core_key(&self, index: usize, setting: &str) -> String {
        match self.own_core_value(index, setting) {
            Some(_) => format!("{PREFIX}{index}.{setting}"),
            None => format!("{PREFIX}{setting}"),
        }
    }

    /// A warning for each setting that has no effect on a node with so many cores.
    pub(crate) fn idle_core_settings(&self, cores: usize) -> Vec<String> {
        let absent = self.values.with_prefix(PREFIX).filter_map(|(key, _, origin)| {
            let index = split(key)?.0.parse::<usize>().ok().filter(|index| *index >= cores)?;
            Some(format!(
                "{origin}: {PREFIX}{key} is ignored: there is no core {index}, as the last one is \
                 {}; correct the key, or raise core.count",
                cores - 1
            ))
        });
        let all_reserved = (0..cores).all(|index| self.core(index).topics.is_some()).then(|| {
            "every core is reserved, so topics that match no pattern share them all; \
             leave one core without core.<n>.topics"
                .to_owned()
        });
        absent.chain(all_reserved).collect()
    }

    fn own_core_value(&self, index: usize, setting: &str) -> Option<&str> {
        let own_key = format!("{index}.{setting}");
        self.values.with_prefix(PREFIX).find(|(key, ..)| *key == own_key).map(|(_, value, _)| value)
    }

    fn core_field<T: Field>(&self, index: usize, setting: &str) -> T {
        let row = row(setting);
        let own = self.own_core_value(index, setting).and_then(|value| row.kind.normalize(value));
        T::read(row.name, own.as_deref().or(self.values.get(row.name)))
    }
}

fn row(setting: &str) -> &'static Setting {
    table::broker_setting(&format!("{PREFIX}{setting}")).expect("it has a row for all cores")
}

/// Cuts `3.spin.us` into the core and the setting.
fn split(key: &str) -> Option<(&str, &'static str)> {
    PER_CORE
        .into_iter()
        .find_map(|setting| Some((key.strip_suffix(setting)?.strip_suffix('.')?, setting)))
}

fn compile(pattern: &str) -> Result<Regex, regex_lite::Error> {
    let build = |pattern: &str| RegexBuilder::new(pattern).size_limit(MAX_PATTERN_BYTES).build();
    // On its own first, or `a)|(b` would escape the anchors.
    build(pattern)?;
    build(&format!("^(?:{pattern})$"))
}

/// What a row's kind cannot say about a value.
fn check_value(setting: &str, value: &str) -> Result<(), String> {
    match setting {
        "background.share" if value.parse().is_ok_and(|it: f64| it < LEAST_BACKGROUND_SHARE) => {
            Err(format!("it must be {LEAST_BACKGROUND_SHARE} or more, or upkeep would never end"))
        }
        "topics" => compile(value).map(drop).map_err(|error| {
            format!("it must be a regular expression, like orders|payments-.* ({error})")
        }),
        _ => Ok(()),
    }
}

pub(super) fn check(config: &Config, warnings: &mut Vec<String>) -> Result<(), ConfigError> {
    for setting in PER_CORE {
        let name = row(setting).name;
        let checked = config.values.get(name).map_or(Ok(()), |value| check_value(setting, value));
        checked.map_err(|problem| config.values.refuse(name, problem))?;
    }
    for (rest, value, origin) in config.values.with_prefix(PREFIX) {
        let key = format!("{PREFIX}{}", hints::shortened(rest).escape_debug());
        let refuse = |problem| ConfigError { origin: origin.clone(), problem };
        let is_number = |text: &str| text.parse::<u16>().is_ok_and(|it| it.to_string() == text);
        match split(rest) {
            Some((core, setting)) if is_number(core) => {
                let row = row(setting);
                let value = values::normalize(row, value)
                    .map_err(|problem| refuse(problem.replacen(row.name, &key, 1)))?;
                check_value(setting, &value).map_err(|problem| {
                    refuse(format!("{key}={}: {problem}", hints::shortened(&value)))
                })?;
            }
            Some((_, setting)) => {
                return Err(refuse(format!(
                    "{key} names no core; write core.{setting} for all, or core.0.{setting} for one"
                )));
            }
            None if rest.split_once('.').is_some_and(|(core, _)| is_number(core)) => warnings.push(
                format!("{origin}: {key} is ignored: one core can set {}", PER_CORE.join(", ")),
            ),
            None => warnings
                .push(format!("{origin}: {}", hints::explain_ignored(&format!("{PREFIX}{rest}")))),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::SettingsFile;

    #[test]
    fn cores_write_inline_with_one_log_folder_unless_told_otherwise() {
        let inline = |text| Config::from_text(text).unwrap().writes_inline();
        assert!(inline("log.dirs=/a") && !inline("log.dirs=/a\ncore.inline.writes=false"));
        assert!(!inline("log.dirs=/a,/b") && inline("log.dirs=/a,/b\ncore.inline.writes=true"));
    }

    #[test]
    fn a_cores_own_value_beats_the_one_for_all_cores() {
        let text = "core.spin.us=50\ncore.1.spin.us= 200 \ncore.1.memory.bytes=2097152\n\
                    core.1.ring.entries=1000\ncore.11.cpu=3\ncore.1.background.share=0.5";
        let config = Config::from_text(text).unwrap();

        let (first, second) = (config.core(0), config.core(1));
        assert_eq!((first.spin.as_micros(), first.memory_bytes), (50, 64 << 20));
        assert_eq!((second.spin.as_micros(), second.memory_bytes), (200, 2 << 20));
        assert_eq!((first.ring_entries, second.ring_entries), (256, 1024));
        assert_eq!((first.background_share, second.background_share), (0.25, 0.5));
        assert_eq!((second.cpu, config.core(11).cpu), (None, Some(3)));
    }

    #[test]
    fn a_bad_value_is_refused_under_its_own_key() {
        for line in [
            "core.2.spin.us=-1",
            "core.2.memory.bytes=10",
            "core.2.background.share=0",
            "core.background.share=0.001",
            "core.2.topics=a)|(b",
            "core.topics=*",
            "core.two.topics=a",
            "core.02.cpu=1",
        ] {
            let error = Config::from_text(line).unwrap_err().to_string();
            assert!(error.contains(line.split('=').next().unwrap()), "{error}");
        }
    }

    #[test]
    fn a_key_that_does_nothing_is_reported() {
        let content = b"core.1.journal.bytes=9999\ncore.spin.ms=1\ncore.4.spin.us=1";
        let (file, mut warnings) = (SettingsFile { name: "file", content }, Vec::new());
        let config = Config::load(Some(file), &[], &mut warnings).unwrap();

        assert!(warnings[0].contains("core.1.journal.bytes is ignored: one core can set cpu"));
        assert!(warnings[1].contains("did you mean core.spin.us?"), "{warnings:?}");
        assert!(config.idle_core_settings(4)[0].contains("line 3: core.4.spin.us is ignored"));
        assert!(config.idle_core_settings(5).is_empty());
    }
}
