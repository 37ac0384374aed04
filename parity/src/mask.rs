//! Takes out of a reply what depends on the machine or the clock.

use serde_json::Value;

use crate::node::Ports;

/// Starts the prefix of every run.
pub const RUN_MARK: &str = "zz";
/// In 2020. The cases date their records before that, or far after.
const CLOCK_MS: std::ops::Range<i64> = 1_600_000_000_000..4_000_000_000_000;

pub struct Surroundings<'a> {
    /// With the data folder of each.
    pub nodes: Vec<(Ports, String)>,
    pub prefix: &'a str,
}

impl Surroundings<'_> {
    pub fn mask(&self, mut reply: Value) -> Value {
        self.mask_field("", &mut reply);
        reply
    }

    fn mask_field(&self, name: &str, value: &mut Value) {
        match value {
            Value::Array(items) => {
                items.iter_mut().for_each(|item| self.mask_field(name, item));
                items.retain(|item| !is_of_another_run(item));
            }
            Value::Object(fields) => {
                let is_quorum = fields.contains_key("current_voters");
                for (name, value) in fields {
                    match name.as_str() {
                        "high_watermark" if is_quorum => self.mask_field("log_end_offset", value),
                        name => self.mask_field(name, value),
                    }
                }
            }
            _ => {
                if let Some(masked) = self.mask_leaf(name, value) {
                    *value = masked.into();
                }
            }
        }
    }

    fn mask_leaf(&self, name: &str, value: &Value) -> Option<String> {
        if let Some(number) = value.as_i64() {
            return match name {
                "port" => self.ports().find(|it| i64::from(it.0) == number).map(|it| it.1),
                "total_bytes" | "usable_bytes" if number > 0 => Some("<size>".to_owned()),
                // Positions in the metadata log, whose records are each system's own affair.
                "log_end_offset" | "finalized_features_epoch" if number >= 0 => {
                    Some("<position>".to_owned())
                }
                _ if name.contains("time") && CLOCK_MS.contains(&number) => {
                    Some("<time>".to_owned())
                }
                _ => None,
            };
        }
        let mut text = value.as_str()?.replace(self.prefix, "~");
        if name == "auth_bytes" && text.starts_with("r=") {
            text.replace_range(..text.find(',')?, "<nonce>");
        }
        if text.contains(['/', ':']) {
            for (port, label) in self.ports() {
                text = text.replace(&format!(":{port}"), &format!(":{label}"));
            }
            text = self.nodes.iter().fold(text, |text, (_, dir)| text.replace(dir, "<folder>"));
        }
        Some(text)
    }

    fn ports(&self) -> impl Iterator<Item = (u16, String)> {
        (1..).zip(&self.nodes).flat_map(|(id, (ports, _)): (u8, _)| {
            [(ports.plain, "plain"), (ports.sasl, "sasl"), (ports.controller, "controller")]
                .map(|(port, listener)| (port, format!("<{listener} {id}>")))
        })
    }
}

/// Listings hold what earlier runs left behind, which was compared then.
fn is_of_another_run(item: &Value) -> bool {
    let Some(fields) = item.as_object() else { return false };
    let is_marked = |value: &Value| value.as_str().is_some_and(|text| text.starts_with(RUN_MARK));
    fields.values().any(is_marked)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_may_differ_is_masked() {
        let ports = Ports { plain: 4001, sasl: 4002, controller: 4003 };
        let surroundings = Surroundings { nodes: vec![(ports, "/a/data".into())], prefix: "zz7-" };
        let reply = json!({
            "brokers": [{"port": 4002}, {"port": -1}, {"port": 9092}],
            "topics": [{"name": "zz7-own"}, {"name": "zz6-old"}, {"name": "shared"}],
            "high_watermark": 12, "log_dir": "/a/data",
            "timestamp": 1000, "log_append_time_ms": 1_800_000_000_000_i64,
        });
        let masked = json!({
            "brokers": [{"port": "<sasl 1>"}, {"port": -1}, {"port": 9092}],
            "topics": [{"name": "~own"}, {"name": "shared"}],
            "high_watermark": 12, "log_dir": "<folder>",
            "timestamp": 1000, "log_append_time_ms": "<time>",
        });
        assert_eq!(surroundings.mask(reply), masked);
    }
}
