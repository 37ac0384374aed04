//! The fuzz targets for the broker's own parsers. See `docs/fuzzing.md`.

mod follower_answers;
mod internal_records;
mod leader_pushes;
mod messages;
#[cfg(test)]
#[path = "../../../fuzz/src/mutation.rs"]
mod mutation;
mod node;
mod properties;
mod requests;
#[path = "../../../fuzz/src/target.rs"]
mod target;

pub use self::target::Target;
pub(crate) use self::{
    messages::Codec,
    target::{joined, parts},
};
use crate::config::{Config, ConfigError, SettingsFile};

pub const TARGETS: &[Target] = &[
    messages::TARGET,
    requests::TARGET,
    leader_pushes::TARGET,
    follower_answers::TARGET,
    internal_records::TARGET,
    properties::TARGET,
    crate::transport::FUZZ_TARGET,
    crate::security::sasl::FUZZ_TARGET,
];

pub(crate) fn load_settings(content: &[u8]) -> Result<Config, ConfigError> {
    let file = SettingsFile { name: "server.properties", content };
    Config::load_with(Some(file), Vec::new(), &[], &mut Vec::new())
}

#[test]
fn every_seed_and_finding_passes() {
    for target in TARGETS {
        target.known_inputs().iter().for_each(|input| (target.run)(input));
    }
}

#[test]
#[ignore = "a campaign; see docs/fuzzing.md"]
fn mutated_seeds_pass() {
    mutation::run(TARGETS);
}
