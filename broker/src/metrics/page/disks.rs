//! Each log folder.

use crate::{
    disks::{DirState, LogDir},
    metrics::{sample::NodeSample, text::Text},
};

type Value = fn(&LogDir) -> Option<u64>;

const COLUMNS: [(&str, &str, Value); 4] = [
    ("disk_up", "Whether the folder works.", |dir| Some(dir.state().is_usable().into())),
    ("disk_takes_records", "Whether it also has room for produced records.", |dir| {
        Some((dir.state() == DirState::Online).into())
    }),
    ("disk_size_bytes", "The size of its file system.", |dir| Some(dir.space()?.total_bytes)),
    ("disk_free_bytes", "What is free of that.", |dir| Some(dir.space()?.free_bytes)),
];

pub(super) fn write(text: &mut Text, node: &NodeSample) {
    let Some(log_dirs) = &node.log_dirs else { return };
    for (name, help, value) in COLUMNS {
        let mut family = text.gauge(name, help);
        for dir in log_dirs.all() {
            value(dir).inspect(|it| family.add(&[("dir", &dir.absolute_path.display())], it));
        }
    }
}
