//! The broker's settings as they are now, for those that can change while it runs.

use std::sync::Arc;

use super::Shard;
use crate::config::Config;

impl Shard {
    /// The settings that apply now. `node.config` keeps those that the node started with.
    pub(crate) fn config(&self) -> Arc<Config> {
        self.with_view(|view| view.config.clone())
    }

    /// Ends once a change has reached this core, even one to the same values.
    pub(crate) async fn next_config(&self) -> Arc<Config> {
        let known = self.config();
        while Arc::ptr_eq(&known, &self.config()) {
            self.coordinators.next_view().await;
        }
        self.config()
    }

    /// Tells the parts of this core that keep a copy. Partitions hear of their topics' defaults
    /// through their own updates.
    pub(super) fn tune(&self, config: &Config) {
        let tuning = config.core(self.core.0);
        self.io.set_spin(tuning.spin);
        self.io.set_inline_writes(config.writes_inline());
        self.io.set_background_share(tuning.background_share);
        self.connections.set_memory_budget(tuning.memory_bytes);
        self.fetch_memory.limit.set(tuning.memory_bytes / 2);
        self.fetch_work.resize(tuning.memory_bytes / 8);
        self.node.cores.set_reserved(self.core, tuning.topics.is_some());
    }
}
