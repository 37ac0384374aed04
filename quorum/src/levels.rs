//! Format levels, by which nodes of different releases agree. `docs/formats.md` has the rules.

use std::fmt;

use rkyv::{Archive, Deserialize, Serialize};

use crate::{FormatError, Image, peer::Hello};

/// The levels that a release can read and write. It is part of every greeting, so it is frozen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Levels {
    pub oldest: u16,
    pub newest: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "it knows {theirs}, but this node knows {ours}; \
     upgrade the older node, by way of a release that knows levels of both"
)]
pub struct NoCommonLevel {
    ours: Levels,
    theirs: Levels,
}

impl Levels {
    /// Those of this release.
    pub const KNOWN: Self = Self { oldest: 1, newest: 1 };

    pub fn check(self, level: u16) -> Result<(), FormatError> {
        match (self.oldest..=self.newest).contains(&level) {
            true => Ok(()),
            false => Err(FormatError::Level { found: level, known: self }),
        }
    }

    /// The level in which two nodes talk.
    pub fn newest_shared_with(self, theirs: Self) -> Result<u16, NoCommonLevel> {
        let level = self.newest.min(theirs.newest);
        let is_shared = level >= self.oldest.max(theirs.oldest);
        is_shared.then_some(level).ok_or(NoCommonLevel { ours: self, theirs })
    }
}

impl fmt::Display for Levels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.oldest == self.newest {
            true => write!(f, "only format level {}", self.newest),
            false => write!(f, "format levels {} to {}", self.oldest, self.newest),
        }
    }
}

impl Image {
    /// The level that the cluster can rise to, given the greetings of the nodes that run. A broker
    /// or a member that is away holds it back, since it may return with its old release.
    pub fn higher_level<'a>(&self, running: impl Iterator<Item = &'a Hello>) -> Option<u16> {
        let running: Vec<_> = running.collect();
        let level = running.iter().map(|hello| hello.levels.newest).min()?;
        let brokers = self.brokers().map(|broker| broker.id);
        let mut nodes = brokers.chain(self.members().iter().map(|member| member.id.node));
        let rises = level > self.format_level()
            && nodes.all(|node| running.iter().any(|hello| hello.id.node == node));
        rises.then_some(level)
    }
}
