//! Limits on users, client ids and addresses, as the metadata log stores them.

use std::{collections::BTreeMap, sync::Arc};

use imbl::OrdMap;
use rkyv::{Archive, Deserialize, Serialize, with::AsVec};

/// One part of an [`Entity`].
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize,
)]
pub enum Part {
    #[default]
    Absent,
    /// Stands for each one that has no limit of its own.
    Default,
    Named(String),
}

/// Whom a limit applies to.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize,
)]
pub struct Entity {
    pub user: Part,
    pub client_id: Part,
    pub ip: Part,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize)]
pub enum Measure {
    ProducedBytes,
    FetchedBytes,
    /// In percent of one core.
    RequestTime,
    NewConnections,
}

/// So much of a [`Measure`] in each second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Rate(u64);

impl Rate {
    pub fn new(per_second: f64) -> Self {
        Self(per_second.to_bits())
    }

    pub fn per_second(self) -> f64 {
        f64::from_bits(self.0)
    }
}

/// Sets some limits of one entity, and removes those without a rate.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct QuotaChange {
    pub entity: Entity,
    #[rkyv(with = AsVec)]
    pub rates: BTreeMap<Measure, Option<Rate>>,
}

type Rates = BTreeMap<Measure, Rate>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClientQuotas(Arc<OrdMap<Entity, Rates>>);

impl ClientQuotas {
    /// The most entities that may have limits.
    pub const MAX_ENTITIES: usize = 100_000;

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Quick, and never true if they differ.
    pub fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn rate(&self, entity: &Entity, measure: Measure) -> Option<Rate> {
        self.0.get(entity)?.get(&measure).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Entity, &Rates)> {
        self.0.iter()
    }

    pub(crate) fn has_room_for(&self, change: &QuotaChange) -> bool {
        self.0.len() < Self::MAX_ENTITIES || self.0.contains_key(&change.entity)
    }

    pub(crate) fn apply(&mut self, change: QuotaChange) {
        let all = Arc::make_mut(&mut self.0);
        let mut rates = all.remove(&change.entity).unwrap_or_default();
        for (measure, rate) in change.rates {
            match rate {
                Some(rate) => rates.insert(measure, rate),
                None => rates.remove(&measure),
            };
        }
        if !rates.is_empty() {
            all.insert(change.entity, rates);
        }
    }

    /// The changes that rebuild these from nothing.
    pub(crate) fn to_changes(&self) -> impl Iterator<Item = QuotaChange> {
        self.iter().map(|(entity, rates)| QuotaChange {
            entity: entity.clone(),
            rates: rates.iter().map(|(measure, rate)| (*measure, Some(*rate))).collect(),
        })
    }
}
