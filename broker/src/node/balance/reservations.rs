//! Which cores a topic may use, given those that `core.<n>.topics` reserves.

use regex_lite::Regex;

use crate::{config::Config, shard::CoreId};

/// A pattern for each core that is reserved.
pub(in crate::node) struct Reservations(Vec<Option<Regex>>);

impl Reservations {
    pub(in crate::node) fn new(config: &Config, cores: usize) -> Self {
        Self((0..cores).map(|core| config.core(core).topic_pattern()).collect())
    }

    /// Those reserved for the topic, else those not reserved, else all.
    pub(in crate::node) fn cores_for(&self, topic: &str) -> Vec<CoreId> {
        let those = |wanted: &dyn Fn(Option<&Regex>) -> bool| {
            let cores = (0..self.0.len()).filter(|core| wanted(self.0[*core].as_ref()));
            Some(cores.map(CoreId).collect::<Vec<_>>()).filter(|cores| !cores.is_empty())
        };
        those(&|pattern| pattern.is_some_and(|pattern| pattern.is_match(topic)))
            .or_else(|| those(&|pattern| pattern.is_none()))
            .unwrap_or_else(|| (0..self.0.len()).map(CoreId).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cores_for(settings: &str, topic: &str) -> Vec<usize> {
        let reservations = Reservations::new(&Config::from_text(settings).unwrap(), 3);
        reservations.cores_for(topic).into_iter().map(|core| core.0).collect()
    }

    #[test]
    fn a_reserved_core_has_the_topics_whose_whole_name_matches_and_no_others() {
        let settings = "core.1.topics=pay.*|audit";
        assert_eq!(cores_for(settings, "payments"), [1]);
        assert_eq!(cores_for(settings, "audit"), [1]);
        assert_eq!(cores_for(settings, "audit-2"), [0, 2]);
        assert_eq!(cores_for(settings, "repay"), [0, 2]);
    }

    #[test]
    fn a_pattern_for_all_cores_can_be_lifted_for_one_and_no_topic_is_left_without_a_core() {
        assert_eq!(cores_for("core.topics=a\ncore.2.topics=", "a"), [0, 1]);
        assert_eq!(cores_for("core.topics=a\ncore.2.topics=", "b"), [2]);
        assert_eq!(cores_for("core.topics=a", "b"), [0, 1, 2]);
    }
}
