//! Finds where two replies differ.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::Value;

use crate::wire::ZERO_UUID;

/// The fields that say which item of a list this is, since Kafka's order is often a hash table's.
const KEY_FIELDS: &str = "api_key broker_id entity entity_name entity_type first_offset group_id \
    key log_dir mechanism member_id name node_id operation partition partition_id partition_index \
    index pattern_type permission_type principal producer_id replica_id resource_name \
    resource_type topic topic_name transactional_id user";
/// Lists whose order means something.
const ORDERED: [&str; 4] = ["records", "replica_nodes", "replicas", "synonyms"];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Difference {
    pub path: String,
    pub kafka: String,
    pub corelane: String,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {} / {}", self.path, self.kafka, self.corelane)
    }
}

/// Each system draws ids of its own. Two ids that once stood in the same place must always do so.
#[derive(Clone, Default)]
pub struct Comparer {
    /// The kind of id, Kafka's, and Corelane's.
    pairs: Vec<(&'static str, [Value; 2])>,
}

impl Comparer {
    /// An id that a request spells out is the same for both.
    pub fn note_request(&mut self, name: &str, request: &Value) {
        match (request, kind_of_id(name, request)) {
            (Value::Array(items), _) => items.iter().for_each(|it| self.note_request(name, it)),
            (Value::Object(fields), _) => {
                fields.iter().for_each(|it| self.note_request(it.0, it.1))
            }
            (id, Some(kind)) if self.number(kind, 0, id).is_none() => {
                self.pairs.push((kind, [id.clone(), id.clone()]));
            }
            _ => {}
        }
    }

    /// Kafka's reply comes first.
    pub fn compare(&mut self, replies: [&Value; 2]) -> Vec<Difference> {
        let mut found = Vec::new();
        self.walk("", "", replies.map(Some), &mut found);
        found
    }

    fn walk(
        &mut self,
        path: &str,
        name: &str,
        both: [Option<&Value>; 2],
        found: &mut Vec<Difference>,
    ) {
        match both {
            [Some(Value::Object(kafka)), Some(Value::Object(corelane))] => {
                for name in kafka.keys().chain(corelane.keys()).collect::<BTreeSet<_>>() {
                    let path = format!("{path}.{name}");
                    self.walk(&path, name, [kafka.get(name), corelane.get(name)], found);
                }
            }
            [Some(Value::Array(kafka)), Some(Value::Array(corelane))] => {
                for (key, [kafka, corelane]) in self.align(name, [kafka, corelane]) {
                    for at in 0..kafka.len().max(corelane.len()) {
                        let both = [kafka.get(at).copied(), corelane.get(at).copied()];
                        self.walk(&format!("{path}[{key}]"), name, both, found);
                    }
                }
            }
            [Some(kafka), Some(corelane)] if self.agree(name, kafka, corelane) => {}
            _ => {
                let [kafka, corelane] = [0, 1].map(|side| match both[side] {
                    Some(value) => self.show(name, side, value),
                    None => "absent".to_owned(),
                });
                let path = path.strip_prefix('.').unwrap_or("reply").to_owned();
                found.push(Difference { path, kafka, corelane });
            }
        }
    }

    fn agree(&mut self, name: &str, kafka: &Value, corelane: &Value) -> bool {
        if name == "controller_id" {
            // Kafka names a broker at random.
            return (*kafka == -1) == (*corelane == -1);
        }
        if is_wording(name) {
            // Clients have a text of their own for each error code, but none for a setting.
            return name != "documentation" || has_text(kafka) == has_text(corelane);
        }
        let (Some(kind), Some(_)) = (kind_of_id(name, kafka), kind_of_id(name, corelane)) else {
            return kafka == corelane;
        };
        let numbers = [self.number(kind, 0, kafka), self.number(kind, 1, corelane)];
        if numbers == [None, None] {
            self.pairs.push((kind, [kafka.clone(), corelane.clone()]));
        }
        numbers[0] == numbers[1]
    }

    fn number(&self, kind: &str, side: usize, id: &Value) -> Option<usize> {
        self.pairs.iter().position(|pair| pair.0 == kind && pair.1[side] == *id)
    }

    fn align<'a>(
        &self,
        name: &str,
        lists: [&'a Vec<Value>; 2],
    ) -> BTreeMap<String, [Vec<&'a Value>; 2]> {
        let mut aligned: BTreeMap<_, [Vec<_>; 2]> = BTreeMap::new();
        for (side, list) in lists.into_iter().enumerate() {
            for (position, item) in list.iter().enumerate() {
                let key = self.key(side, item).filter(|_| !ORDERED.contains(&name));
                let same_key =
                    &mut aligned.entry(key.unwrap_or(position.to_string())).or_default()[side];
                same_key.push(item);
                if same_key.len() > 1 {
                    same_key.sort_by_cached_key(|item| self.show(name, side, item));
                }
            }
        }
        aligned
    }

    fn key(&self, side: usize, item: &Value) -> Option<String> {
        let Some(fields) = item.as_object() else { return Some(self.show("", side, item)) };
        let part =
            |name: &str| Some(self.show(name, side, fields.get(name).filter(|it| !it.is_null())?));
        let parts: Vec<_> = KEY_FIELDS.split(' ').filter_map(part).collect();
        if parts.is_empty() { part("topic_id") } else { Some(parts.join(" ")) }
    }

    /// The same text for the same thing on either side.
    fn show(&self, name: &str, side: usize, value: &Value) -> String {
        if let Some(kind) = kind_of_id(name, value) {
            return self
                .number(kind, side, value)
                .map_or(format!("<new {kind}>"), |it| format!("<{kind} {it}>"));
        }
        match value {
            Value::Array(items) => {
                let mut shown: Vec<_> = items.iter().map(|it| self.show(name, side, it)).collect();
                if !ORDERED.contains(&name) {
                    shown.sort();
                }
                format!("[{}]", shown.join(", "))
            }
            Value::Object(fields) => {
                let show = |(name, value): (&String, _)| {
                    format!("{name}: {}", self.show(name, side, value))
                };
                format!("{{{}}}", fields.iter().map(show).collect::<Vec<_>>().join(", "))
            }
            Value::String(text) if !text.is_empty() => text.clone(),
            other => other.to_string(),
        }
    }
}

/// Each system explains itself in its own words.
fn is_wording(name: &str) -> bool {
    name.ends_with("error_message") || name == "documentation"
}

fn has_text(value: &Value) -> bool {
    value.as_str().is_some_and(|text| !text.is_empty())
}

/// The values that mean "none" are no ids, and must be equal.
fn kind_of_id(name: &str, value: &Value) -> Option<&'static str> {
    let is_text = value.as_str().is_some_and(|text| !text.is_empty() && text != ZERO_UUID);
    match name {
        "topic_id" if is_text => Some("topic"),
        "replica_directory_id" if is_text => Some("directory"),
        "member_id" | "leader" if is_text => Some("member"),
        "producer_id" if value.as_i64()? >= 0 => Some("producer"),
        "session_id" if value.as_i64()? != 0 => Some("session"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lines(comparer: &mut Comparer, kafka: Value, corelane: Value) -> Vec<String> {
        comparer.compare([&kafka, &corelane]).iter().map(Difference::to_string).collect()
    }

    fn fresh(kafka: Value, corelane: Value) -> Vec<String> {
        lines(&mut Comparer::default(), kafka, corelane)
    }

    #[test]
    fn a_differing_field_is_named_by_the_keys_that_lead_to_it() {
        let topic = |name, code| json!({"name": name, "partitions": [{"index": 3, "code": code}]});
        let kafka = json!({"topics": [topic("a", 0), topic("b", 0)]});
        let corelane = json!({"topics": [topic("b", 0), topic("a", 7)]});
        assert_eq!(fresh(kafka, corelane), ["topics[a].partitions[3].code: 0 / 7"]);
    }

    #[test]
    fn missing_extra_and_repeated_items_differ() {
        let found = fresh(json!({"isr": [1, 2, 2]}), json!({"isr": [3, 2]}));
        assert_eq!(found, ["isr[1]: 1 / absent", "isr[2]: 2 / absent", "isr[3]: absent / 3"]);
        assert_eq!(fresh(json!({}), json!({"tag_9": "x"})), ["tag_9: absent / x"]);
    }

    #[test]
    fn null_differs_from_empty_and_a_hang_up_from_a_reply() {
        assert_eq!(fresh(json!({"list": null}), json!({"list": []})), ["list: null / []"]);
        assert_eq!(fresh(json!({"rack": null}), json!({"rack": ""})), ["rack: null / \"\""]);
        assert_eq!(fresh(json!("closed"), json!({"a": 1})), ["reply: closed / {a: 1}"]);
    }

    #[test]
    fn order_counts_where_it_means_something_or_items_have_no_key() {
        assert_eq!(fresh(json!({"replicas": [1, 2]}), json!({"replicas": [2, 1]})).len(), 2);
        let results = |codes: [u8; 2]| json!({"results": codes.map(|code| json!({"code": code}))});
        assert_eq!(fresh(results([0, 1]), results([1, 0])).len(), 2);
    }

    #[test]
    fn ids_must_keep_their_partners() {
        let mut comparer = Comparer::default();
        let mut differ = |kafka: i64, corelane: i64| {
            let id = |id| json!({"producer_id": id});
            !lines(&mut comparer, id(kafka), id(corelane)).is_empty()
        };
        assert!(!differ(0, 1000) && !differ(1, 1001) && !differ(0, 1000));
        assert!(differ(0, 1001), "two known ids, crossed");
        assert!(differ(0, 1002) && differ(2, 1000), "a new id on one side alone");
        assert!(differ(-1, 1003), "an id in place of none");
    }

    #[test]
    fn an_id_from_the_request_must_come_back_as_it_is() {
        let mut comparer = Comparer::default();
        let member = |id| json!({"member_id": id});
        comparer.note_request("", &json!({"members": [member("ghost")]}));
        assert_eq!(lines(&mut comparer, member("ghost"), member("other")).len(), 1);
        assert_eq!(lines(&mut comparer, member("ghost"), member("ghost")).len(), 0);
    }
}
