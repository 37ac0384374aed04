//! The settings of logs and metrics.

use super::area::area;
use crate::config::setting::Reason;

area! {
    AdminSettings, "Monitoring", prefixes [];
}

const IGNORED: &[(Reason, &str)] = &[(
    Reason::NotBuilt("metrics"),
    "controller.performance.always.log.threshold.ms controller.performance.sample.period.ms
     metrics.num.samples metrics.recording.level metrics.sample.window.ms telemetry.max.bytes",
)];
