//! Writes the page of metrics. It runs on a helper thread, so it may take its time.

mod cluster;
mod cores;
mod disks;
mod groups;
mod partitions;
mod process;
mod requests;

use super::{
    Detail, events,
    ledger::Ledger,
    sample::{NodeSample, Table},
    text::Text,
};

/// A metric's name and help text, and how to find its value for one thing.
type Column<T> = (&'static str, &'static str, fn(&T) -> f64);

pub(super) fn write(node: &NodeSample, ledger: &Ledger, detail: Detail) -> String {
    let mut text = Text::default();
    let replicas = partitions::Replicas::of(node);
    process::write(&mut text, node);
    cluster::write(&mut text, node);
    cores::write(&mut text, node);
    disks::write(&mut text, node);
    requests::write(&mut text, ledger);
    replicas.write(&mut text, node, ledger, detail);
    groups::write(&mut text, node, &replicas, detail);
    write_tables(&mut text, node, replicas.producers());
    for (counter, name, help) in events::ALL {
        match name.strip_suffix("_milliseconds_total") {
            Some(name) => {
                text.counter(&format!("{name}_seconds_total"), help).set(counter.get() as f64 / 1e3)
            }
            None => text.counter(name, help).set(counter.get()),
        }
    }
    text.0
}

fn write_tables(text: &mut Text, node: &NodeSample, producers: Table) {
    let cores = || node.cores().map(|(_, core)| core);
    let slots = node.config.max_incremental_fetch_session_cache_slots;
    let sessions = cores().next().map_or(0, |core| slots.saturating_sub(core.free_fetch_sessions));
    let none = Table::default();
    let tables = [
        ("producers", producers),
        ("groups", cores().fold(none, |all, core| all.and(core.groups.table))),
        ("transactional_ids", cores().fold(none, |all, core| all.and(core.transactional_ids))),
        ("fetch_sessions", Table::of(sessions, slots)),
    ];
    let columns: [Column<Table>; 2] = [
        ("table_entries", "Entries in the tables that clients fill.", |it| it.entries as f64),
        ("table_fill_ratio", "How near the fullest table of a kind is to its cap.", |it| it.fill),
    ];
    for (name, help, value) in columns {
        let mut family = text.gauge(name, help);
        tables.iter().for_each(|(kind, table)| family.add(&[("table", kind)], value(table)));
    }
}
