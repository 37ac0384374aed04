//! Writes `docs/settings.md` from the table, and checks that the file is current.

#![expect(clippy::disallowed_methods, reason = "this test reads and writes the source tree")]

use std::{env, fs, path::Path};

use super::{
    setting::Setting,
    table::{
        self, TopicSetting,
        changeable::{self, Scope},
        ignored,
    },
};

const UPDATE: &str = "UPDATE_DOCS=1 cargo test -p corelane --lib settings_page";

const INTRODUCTION: &str = "\
# Settings

```sh
corelane start [FILE] [--override key=value]...
```

`FILE` is Kafka's `server.properties`: Java properties syntax, in UTF-8, ISO-8859-1 or UTF-16. If a
key is given twice the last value counts, and overrides come after the file. Names and defaults are
Kafka 4.1's, except that a node needs no `node.id`, roles or quorum, keeps its data in
`./corelane-data`, and leaves socket buffers to the kernel.

A bad value stops the start, with its file, line and key and what is allowed. So does a security
setting that cannot be honoured. Any other key that Corelane does not honour gets one warning.
";

const DATA_FOLDERS: &str = "
## Data folders

There is no format step. On its first start a node puts three files in each folder of `log.dirs`
and in `metadata.log.dir`, and leaves alone whatever else is there.

| File | Holds |
|---|---|
| `meta.properties` | The ids of the cluster, the node and the folder, in Kafka's format |
| `corelane.properties` | The version of Corelane's format, and whether the node shut down cleanly |
| `.lock` | Nothing; the running node locks it, as Kafka does |

A node refuses to start, and changes no folder, if one of them is held by another process, belongs
to another node or cluster, is in a newer format, or was written by Apache Kafka. It also refuses
if the folders hold data but the metadata log is not where the settings say.
";

fn page() -> String {
    let mut page =
        format!("<!-- Generated from broker/src/config by: {UPDATE} -->\n{INTRODUCTION}");
    for (title, settings) in table::sections() {
        page += &format!(
            "\n## {title}\n\n| Key | Default | Allowed | While running | Meaning |\n|---|---|---|---|---|\n"
        );
        for setting @ Setting { name, kind, doc, .. } in settings {
            let (default, scope) = (default(setting), while_running(name));
            page += &format!("| `{name}` | {default} | {kind} | {scope} | {doc} |\n");
        }
    }

    page += "\n## Topics\n\nA topic that does not set a key takes the first of its broker keys \
             that is given. Every topic key, and the first of its broker keys, can \
             [change while running](reconfiguring.md).\n\n| Topic key | Broker keys | Default | Allowed | Meaning |\n\
             |---|---|---|---|---|\n";
    for row in table::topic_settings().filter(|row| row.setting.no_effect.is_none()) {
        page += &topic_row(row, row.setting.doc);
    }
    page += "\n### Stored without effect\n\nThese are checked, stored and described, and change \
             nothing. `remote.storage.enable=true` is refused.\n\n\
             | Topic key | Broker keys | Default | Allowed | Why |\n|---|---|---|---|---|\n";
    for row in table::topic_settings() {
        page.extend(row.setting.no_effect.map(|reason| topic_row(row, &reason.to_string())));
    }

    page += DATA_FOLDERS;
    page += "\n## Ignored broker keys\n\n| Why | Keys |\n|---|---|\n";
    for (reason, keys) in ignored::groups() {
        page += &format!("| {reason} | {} |\n", code_list(keys.split_whitespace()));
    }
    page
}

fn topic_row(row: &TopicSetting, last_column: &str) -> String {
    let Setting { name, kind, .. } = row.setting;
    let broker_keys = code_list(row.broker_keys().iter().map(|key| key.setting.name));
    format!("| `{name}` | {broker_keys} | {} | {kind} | {last_column} |\n", default(&row.setting))
}

fn while_running(key: &str) -> &'static str {
    match changeable::scope(key) {
        Some(Scope::Anywhere) => "One broker or all",
        Some(Scope::OneBroker) => "One broker",
        Some(Scope::AllBrokers) => "All brokers",
        None => "",
    }
}

fn default(setting: &Setting) -> String {
    code_list(setting.default.into_iter().filter(|value| !value.is_empty()))
}

fn code_list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

#[test]
fn the_settings_page_matches_the_table() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/settings.md");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, page()).unwrap();
    }
    let is_current = fs::read_to_string(&path).unwrap() == page();
    assert!(is_current, "docs/settings.md is out of date; run: {UPDATE}");
}
