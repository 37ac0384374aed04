//! Compares values of unrelated types field by field, through their `Debug` text.

use std::fmt::Debug;

use crate::Uuid;

/// A sorted `path = value` for each leaf, without the wrappers that only one side has.
pub(super) fn fields(value: &impl Debug) -> Vec<String> {
    struct Parent {
        path: String,
        /// Counts the children, if this is a list.
        next_index: Option<usize>,
    }
    let mut parents = vec![Parent { path: String::new(), next_index: None }];
    let mut fields = Vec::new();
    for line in format!("{value:#?}").lines() {
        let line = line.trim().trim_end_matches(',');
        if matches!(line, "}" | "]" | ")") {
            parents.pop();
            continue;
        }
        let parent = parents.last_mut().unwrap();
        let (mut path, value) = match line.split_once(": ") {
            Some(("unknown_tagged_fields", "{}")) => continue,
            Some((name, value)) => (format!("{}.{name}", parent.path), value),
            None => (parent.path.clone(), line),
        };
        if let Some(index) = &mut parent.next_index {
            path += &format!("[{index}]");
            *index += 1;
        }
        if value.ends_with(['{', '[', '(']) {
            if matches!(value, "Some(" | "Inline(") {
                path.push('?');
            }
            parents.push(Parent { path, next_index: (value == "[").then_some(0) });
        } else {
            fields.push(format!("{path} = {}", as_the_oracle_shows(value)));
        }
    }
    // The oracle knows our own tagged fields only by their number.
    fields.retain(|field| !field.contains(".corelane_") && !field.contains("tagged_fields.10000 "));
    fields.sort();
    fields
}

fn as_the_oracle_shows(leaf: &str) -> String {
    match leaf.strip_suffix(')').and_then(|leaf| leaf.split_once('(')) {
        Some(("Uuid", text)) => {
            let hex = format!("{:032x}", u128::from_be_bytes(text.parse::<Uuid>().unwrap().0));
            [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
        }
        Some((_error_name, code)) => code.to_owned(),
        None => leaf.to_owned(),
    }
}
