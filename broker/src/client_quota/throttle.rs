//! One connection's account with its client's quotas.

use std::{
    cell::{Cell, RefCell},
    future::poll_fn,
    pin::pin,
    sync::Arc,
    time::Duration,
};

use corelane_protocol::{ApiKey, RequestHeader};
use corelane_quorum::client_quota::{ClientQuotas, Measure};

use super::{meter::Meter, rules::limit_of};
use crate::{
    metrics::events,
    platform::Instant,
    rate::cost,
    security::{Operation, Peer, Principal, Resource},
    shard::Shard,
};

const MEASURES: [Measure; 3] =
    [Measure::ProducedBytes, Measure::FetchedBytes, Measure::RequestTime];

/// A muted connection does not notice that its client has gone. The debt itself is not forgiven.
const LONGEST_MUTE: Duration = Duration::from_secs(600);

const FIRST_ADD_PARTITIONS_BETWEEN_NODES: i16 = 4;

/// As in Kafka, a reply is sent at once with its throttle time, and the connection is then not
/// read for that long.
#[derive(Default)]
pub(crate) struct Throttle {
    /// None while the cluster has no quotas.
    account: RefCell<Option<Box<Account>>>,
    /// Whether the current request counts.
    is_metered: Cell<bool>,
    muted_until: Cell<Instant>,
}

struct Account {
    quotas: ClientQuotas,
    principal: Principal,
    client_id: String,
    /// With its rate, for each of `MEASURES`.
    meters: [Option<(f64, Arc<Meter>)>; 3],
}

impl Throttle {
    pub(crate) fn begin_request(&self, shard: &Shard, peer: &Peer, header: &RequestHeader) {
        shard.with_view(|view| {
            let quotas = view.image.client_quotas();
            self.is_metered.set(!quotas.is_empty() && !is_between_nodes(shard, peer, header));
            if !self.is_metered.get() {
                return;
            }
            let client_id = header.client_id.as_deref().unwrap_or_default();
            let is_current = |known: &Account| {
                known.quotas.is_same_as(quotas)
                    && known.client_id == client_id
                    && known.principal == peer.principal
            };
            if self.account.borrow().as_deref().is_some_and(is_current) {
                return;
            }
            let meters = MEASURES.map(|measure| {
                let limit = limit_of(quotas, measure, peer.principal.name(), client_id)?;
                Some((limit.rate, shard.node.meters.of(&limit, shard.io.now())))
            });
            let (quotas, principal) = (quotas.clone(), peer.principal.clone());
            let account = Account { quotas, principal, client_id: client_id.to_owned(), meters };
            *self.account.borrow_mut() = Some(Box::new(account));
        });
    }

    pub(crate) fn charge(&self, shard: &Shard, measure: Measure, amount: f64) {
        self.with_meter(measure, |rate, meter| {
            let now = shard.io.now();
            let debt = meter.charge(now, cost(amount, rate), burst(shard));
            if !debt.is_zero() {
                let before = self.muted_until.get().max(now);
                self.muted_until.set(before.max(now + debt.min(LONGEST_MUTE)));
                events::THROTTLED_REQUESTS.add(u64::from(before == now));
                events::THROTTLED_MS.add((self.muted_until.get() - before).as_millis() as u64);
            }
        });
    }

    /// What one fetch may take: nothing while in debt, and never more than a burst.
    pub(crate) fn fetch_allowance(&self, shard: &Shard) -> usize {
        let allowance = self.with_meter(Measure::FetchedBytes, |rate, meter| {
            match meter.debt(shard.io.now(), burst(shard)).is_zero() {
                true => ((rate * burst(shard).as_secs_f64()) as usize).max(1),
                false => 0,
            }
        });
        allowance.unwrap_or(usize::MAX)
    }

    /// Runs `work`, and charges the time that it takes.
    pub(crate) fn timed<T>(&self, shard: &Shard, work: impl FnOnce() -> T) -> T {
        let started = self.with_meter(Measure::RequestTime, |_, _| shard.io.precise_now());
        let result = work();
        if let Some(started) = started {
            let seconds = (shard.io.precise_now() - started).as_secs_f64();
            self.charge(shard, Measure::RequestTime, seconds * 100.0);
        }
        result
    }

    /// Awaits `work`, and charges the time that it runs, but not the time that it waits.
    pub(crate) async fn timed_while_running<T>(
        &self,
        shard: &Shard,
        work: impl Future<Output = T>,
    ) -> T {
        let mut work = pin!(work);
        poll_fn(|context| self.timed(shard, || work.as_mut().poll(context))).await
    }

    /// For a reply's `throttle_time_ms`.
    pub(crate) fn time_ms(&self, now: Instant) -> i32 {
        self.muted_until(now).map_or(0, |until| (until - now).as_millis().max(1) as i32)
    }

    pub(crate) fn muted_until(&self, now: Instant) -> Option<Instant> {
        Some(self.muted_until.get()).filter(|until| *until > now)
    }

    fn with_meter<T>(&self, measure: Measure, f: impl FnOnce(f64, &Meter) -> T) -> Option<T> {
        if !self.is_metered.get() {
            return None;
        }
        let account = self.account.borrow();
        let (rate, meter) = account.as_ref()?.meters[measure as usize].as_ref()?;
        Some(f(*rate, meter))
    }
}

/// Anyone can send what nodes send, so the sender counts too.
fn is_between_nodes(shard: &Shard, peer: &Peer, header: &RequestHeader) -> bool {
    let is_for_nodes = header.api_key == ApiKey::WRITE_TXN_MARKERS
        || (header.api_key == ApiKey::ADD_PARTITIONS_TO_TXN
            && header.api_version >= FIRST_ADD_PARTITIONS_BETWEEN_NODES);
    is_for_nodes
        && *peer.listener == *shard.node.config.inter_broker_listener()
        && (shard.authorizer.access(peer, header.api_key))
            .may_quietly(Operation::ClusterAction, Resource::Cluster)
}

fn burst(shard: &Shard) -> Duration {
    shard.node.config.quotas.burst()
}
