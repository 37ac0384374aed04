//! What to tell a user about a key that does nothing.

use super::table::{self, ignored};

/// Keys from other tools and from habit, with the topic key that they stand for.
const TOPIC_KEY_ALIASES: &[(&str, &str)] = &[
    ("segment.size", "segment.bytes"),
    ("log.segment.size", "segment.bytes"),
    ("log.segment.ms", "segment.ms"),
    ("retention.size", "retention.bytes"),
    ("log.retention.size", "retention.bytes"),
];

/// The same, where only the broker has a key.
const BROKER_KEY_ALIASES: &[(&str, &str)] = &[
    ("replication.factor", "default.replication.factor"),
    ("partitions", "num.partitions"),
    ("retention.hours", "log.retention.hours"),
    ("retention.minutes", "log.retention.minutes"),
    ("data.dir", "log.dirs"),
    ("port", "listeners"),
    ("host.name", "listeners"),
    ("advertised.port", "advertised.listeners"),
    ("advertised.host.name", "advertised.listeners"),
];

const MAX_SHOWN_CHARS: usize = 200;

/// Bounds what a message repeats of its input.
pub(super) fn shortened(text: &str) -> &str {
    text.char_indices().nth(MAX_SHOWN_CHARS).map_or(text, |(end, _)| &text[..end])
}

/// For a key in the broker's file that is not in the table. Its value may be a secret.
pub(super) fn explain_ignored(key: &str) -> String {
    let shown = shortened(key).escape_debug();
    if let Some(reason) = ignored::reason(key) {
        return format!("{shown} is ignored: {reason}");
    }
    if let Some(broker_key) = broker_key_for(key) {
        return format!("{shown} is ignored: the broker's key for this is {broker_key}");
    }
    if table::topic_setting(key).is_some() {
        return format!("{shown} is ignored: only a topic can set it");
    }
    let broker_keys = table::broker_settings().map(|setting| setting.name).chain(ignored::keys());
    let other_keys = (table::topic_settings().map(|topic| topic.setting.name))
        .chain(TOPIC_KEY_ALIASES.iter().chain(BROKER_KEY_ALIASES).map(|(alias, _)| *alias))
        .filter_map(|name| Some((name, broker_key_for(name)?)));
    match nearest(key, broker_keys.map(|name| (name, name)).chain(other_keys)) {
        Some(meant) => format!("{shown} is ignored: it is unknown; did you mean {meant}?"),
        None if is_base64_line(key) => {
            "this line is ignored: it is no setting; if it goes on with \
                                        the line before, end that one with a \\"
                .to_owned()
        }
        None => format!("{shown} is ignored: it is unknown"),
    }
}

/// A private key that is pasted without backslashes turns into one key for each of its lines.
fn is_base64_line(key: &str) -> bool {
    key.len() >= 8
        && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte))
        && !key.bytes().all(|byte| byte.is_ascii_lowercase())
}

pub(super) fn explain_unknown_topic_key(key: &str) -> String {
    let spellings = table::topic_settings().flat_map(|topic| {
        let own = topic.setting.name;
        let broker_keys = topic.broker_keys().into_iter().map(|key| key.setting.name);
        broker_keys.chain([own]).map(move |spelling| (spelling, own))
    });
    let shown = shortened(key).escape_debug();
    match nearest(key, spellings.chain(TOPIC_KEY_ALIASES.iter().copied())) {
        Some(meant) => format!("{shown} is not a topic setting; did you mean {meant}?"),
        None => format!("{shown} is not a topic setting"),
    }
}

fn broker_key_for(key: &str) -> Option<&'static str> {
    let unalias = |aliases: &[(&str, &'static str)]| {
        aliases.iter().find(|(alias, _)| *alias == key).map(|(_, meant)| *meant)
    };
    unalias(BROKER_KEY_ALIASES).or_else(|| {
        let topic = table::topic_setting(unalias(TOPIC_KEY_ALIASES).unwrap_or(key))?;
        topic.broker_keys().first().map(|key| key.setting.name)
    })
}

/// Out of pairs of a spelling and the key that it stands for, picks the key that `typed` resembles.
fn nearest(
    typed: &str,
    spellings: impl Iterator<Item = (&'static str, &'static str)>,
) -> Option<&'static str> {
    let typed = shortened(typed).to_lowercase().replace(['_', '-'], ".");
    let typed = typed.strip_prefix("kafka.").unwrap_or(&typed);
    let max_edits = (typed.len() / 4).clamp(1, 5);
    spellings
        .filter(|(spelling, _)| spelling.len().abs_diff(typed.len()) <= max_edits)
        .map(|(spelling, key)| (strsim::osa_distance(typed, spelling), key))
        .filter(|(edits, _)| *edits <= max_edits)
        .min_by_key(|(edits, _)| *edits)
        .map(|(_, key)| key)
}
