//! The load generator: producers and checking consumers of one topic, on one thread.

mod ack;
mod consumer;
mod drain;
mod events;
mod failure;
mod history;
mod lane;
mod producer;
mod reconnect;
mod sample;
mod socket;
mod tally;
mod template;
mod waiter;

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use mio::Events;

use self::consumer::Consumer;
use self::drain::Drain;
use self::failure::Failure;
use self::history::History;
use self::lane::{Lane, Schedule, plan_lanes};
use self::producer::Producer;
pub use self::socket::Socket;
use self::tally::Clock;
pub use self::tally::{Tally, Traffic, histogram};
use self::template::ProducerId;
use self::waiter::Waiter;
use crate::check::Faults;
use crate::cluster::{Cluster, by_leader};
use crate::coordinated::seat::Seat;
use crate::interrupt;
use crate::workload::Workload;

/// Producers' tokens count from 0, and consumers' from here.
const FIRST_CONSUMER: usize = usize::MAX / 2;
const STALL_LIMIT: Duration = Duration::from_secs(60);
/// How long a high watermark may trail what was acknowledged before the rest counts as lost.
const WATERMARK_PATIENCE: Duration = Duration::from_secs(5);

/// Called every few microseconds of a drain, with the bytes received since the last call.
pub type BetweenSteps<'a> = dyn FnMut(usize) -> Result<()> + 'a;

/// One of those who each read the whole topic.
struct Reader {
    history: History,
    seat: Option<Seat>,
}

/// What the readers are doing.
enum Reading {
    Paused,
    Live,
    UpTo(Vec<i64>),
}

pub struct Load {
    workload: Workload,
    topic: String,
    cluster: Cluster,
    clock: Clock,
    waiter: Waiter,
    events: Events,
    schedule: Schedule,
    producer_count: usize,
    /// Indexed by token. A lane's connection leaves an empty slot when it fails.
    producers: Vec<Option<(Lane, Producer)>>,
    unconnected: Vec<Lane>,
    /// One for each reader and leader, with the reader's index; or none at all.
    consumers: Vec<(usize, Consumer)>,
    reading: Reading,
    readers: Vec<Reader>,
    never_sleeps: bool,
    reconnect_at_ns: u64,
    last_progress_ns: u64,
    last_failure: Option<anyhow::Error>,
    tally: Tally,
}

impl Load {
    /// Connects to the leaders of `topic`, which must be empty.
    pub fn connect(bootstrap: &[String], topic: &str, workload: &Workload) -> Result<Self> {
        let mut cluster = Cluster::new(bootstrap);
        let placements = interrupt::wait_for("leaders", Duration::from_millis(10), || {
            let placements = cluster.placements(topic, workload.partitions)?;
            Ok(placements.iter().all(|p| p.leader.is_some()).then_some(placements))
        })?;
        let lanes = plan_lanes(workload, &placements, || match workload.idempotent {
            true => cluster.new_producer_id().map(|(id, epoch)| ProducerId { id, epoch }),
            false => Ok(ProducerId::NONE),
        })?;
        let reader = |nth| {
            let (id, partitions) = (format!("{topic}-{nth}"), workload.partitions);
            let join = |protocol| Seat::take(&mut cluster, &id, protocol, (topic, partitions));
            let history = History::new(lanes.len(), partitions);
            Ok(Reader { history, seat: workload.group.map(join).transpose()? })
        };
        let mut load = Self {
            readers: (0..workload.groups.max(1)).map(reader).collect::<Result<_>>()?,
            never_sleeps: false,
            workload: workload.clone(),
            topic: topic.to_owned(),
            cluster,
            clock: Clock::new(),
            waiter: Waiter::new()?,
            events: Events::with_capacity(1024),
            schedule: Schedule::default(),
            producer_count: lanes.len(),
            producers: Vec::new(),
            unconnected: lanes,
            consumers: Vec::new(),
            reading: Reading::Paused,
            reconnect_at_ns: 0,
            last_progress_ns: 0,
            last_failure: None,
            tally: Tally::new(),
        };
        load.connect_producers(&placements);
        load.connect_consumers(&placements)?;
        load.last_failure.take().map_or(Ok(load), Err)
    }

    /// Makes each turn return at once, with what there is to do or without.
    pub fn never_sleep(&mut self) {
        self.never_sleeps = true;
    }

    pub fn now_ns(&self) -> u64 {
        self.clock.now_ns()
    }

    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    pub fn take_tally(&mut self) -> Tally {
        std::mem::replace(&mut self.tally, Tally::new())
    }

    /// Schedules requests from now until `length` has passed, at `rate` or flat out.
    pub fn start(&mut self, rate: Option<u32>, length: Duration) -> Result<()> {
        let now_ns = self.clock.now_ns();
        self.last_progress_ns = now_ns;
        let until_ns = now_ns.saturating_add(length.as_nanos().try_into().unwrap_or(u64::MAX));
        self.schedule = Schedule { rate, until_ns };
        let stagger_ns = rate.map_or(0, |rate| 1_000_000_000 / u64::from(rate));
        let connected = self.producers.iter_mut().flatten().map(|(lane, _)| lane);
        for (nth, lane) in (0..).zip(connected.chain(&mut self.unconnected)) {
            lane.start_at(now_ns + nth * stagger_ns);
        }
        if self.workload.has_live_consumer() {
            self.reading = Reading::Live;
        }
        self.send_everywhere()
    }

    /// Ends the schedule now. Requests that were already due are still sent.
    pub fn stop(&mut self) {
        self.schedule.until_ns = self.schedule.until_ns.min(self.clock.now_ns());
    }

    /// Whether any request is unanswered or still to be sent.
    pub fn is_producing(&self) -> bool {
        let now_ns = self.clock.now_ns();
        let busy =
            |lane: &Lane| lane.in_flight() > 0 || lane.next_due(self.schedule, now_ns).is_some();
        self.lanes().any(busy)
    }

    /// Whether each producer has had a record that was due after `time_ns` acknowledged by each
    /// of its partitions.
    pub fn has_written_everywhere_since(&self, time_ns: u64) -> bool {
        self.lanes().all(|lane| lane.has_written_everywhere_since(time_ns))
    }

    /// Waits for the sockets or the schedule, and does what they allow.
    pub fn turn(&mut self) -> Result<()> {
        interrupt::check()?;
        let now_ns = self.clock.now_ns();
        let wake_at_ns = self.next_wake(now_ns);
        let sleep_until_ns = if self.never_sleeps { Some(now_ns) } else { wake_at_ns };
        self.waiter.wait(&mut self.events, now_ns, sleep_until_ns)?;
        let progress = |tally: &Tally| tally.produced.records + tally.fetched.records;
        let before = progress(&self.tally);
        let events = std::mem::replace(&mut self.events, Events::with_capacity(0));
        let served = events.iter().try_for_each(|event| self.serve(event));
        self.events = events;
        served?;
        if wake_at_ns.is_some() || self.schedule.rate.is_some() {
            self.reconnect();
            self.send_everywhere()?;
        }
        if progress(&self.tally) > before {
            self.last_progress_ns = now_ns;
        } else if Duration::from_nanos(now_ns - self.last_progress_ns) > STALL_LIMIT {
            let cause = self.last_failure.take().unwrap_or_else(|| anyhow!("no reply came"));
            return Err(cause.context(format!("nothing was written or read for {STALL_LIMIT:?}")));
        }
        Ok(())
    }

    /// Reads the rest of the topic, and fails unless it holds each acknowledged record once
    /// and in order.
    pub fn read_and_check(&mut self) -> Result<()> {
        let mut reached_an_end_at = None;
        interrupt::wait_for("the acknowledged records", Duration::from_millis(50), || {
            let ends = self.cluster.end_offsets(&self.topic, self.workload.partitions)?;
            self.read_up_to(ends)?;
            let mut verdicts = self.readers.iter().map(|reader| self.verdict(&reader.history));
            let faults = verdicts.find(|it| *it != Faults::default()).unwrap_or_default();
            let since = reached_an_end_at.get_or_insert_with(std::time::Instant::now);
            if faults.lost > 0 && since.elapsed() < WATERMARK_PATIENCE {
                return Ok(None);
            }
            ensure!(faults == Faults::default(), "the records read back are wrong: {faults}");
            Ok(Some(()))
        })?;
        for Reader { history, seat } in &self.readers {
            let Some(seat) = seat else { continue };
            let (read, committed) = (&history.positions, seat.commit(&history.positions)?);
            ensure!(committed == *read, "offsets {read:?} were read back as {committed:?}");
        }
        Ok(())
    }

    /// Makes the next read start from the first record again.
    pub fn forget_what_was_read(&mut self) {
        for reader in &mut self.readers {
            reader.history = History::new(self.producer_count, self.workload.partitions);
        }
    }

    /// Connects a further reader. What is returned reads and checks the whole topic.
    pub fn prepare_to_drain(&mut self) -> Result<impl FnOnce(&mut BetweenSteps) -> Result<()>> {
        let ends = self.cluster.end_offsets(&self.topic, self.workload.partitions)?;
        let placements = self.cluster.placements(&self.topic, self.workload.partitions)?;
        let connect = |(leader, led): (&str, Vec<u32>)| Drain::connect(leader, &self.topic, &led);
        let drains: Vec<_> =
            by_leader(&placements).into_iter().map(connect).collect::<Result<_>>()?;
        Ok(move |mut between: &mut BetweenSteps| {
            let mut history = History::new(self.producer_count, self.workload.partitions);
            for mut drain in drains {
                drain.run(&mut history, &ends, &mut between)?;
            }
            let faults = self.verdict(&history);
            ensure!(faults == Faults::default(), "the records read back are wrong: {faults}");
            Ok(())
        })
    }

    fn verdict(&self, history: &History) -> Faults {
        history.checker.verdict(self.lanes().flat_map(Lane::written))
    }

    fn read_up_to(&mut self, ends: Vec<i64>) -> Result<()> {
        self.last_progress_ns = self.clock.now_ns();
        if !self.workload.has_live_consumer() {
            self.reading = Reading::UpTo(ends.clone());
        }
        self.send_everywhere()?;
        let is_behind = |reader: &Reader| {
            reader.history.positions.iter().zip(&ends).any(|(position, end)| position < end)
        };
        while self.readers.iter().any(is_behind) {
            self.turn()?;
        }
        Ok(())
    }

    fn lanes(&self) -> impl Iterator<Item = &Lane> {
        self.producers.iter().flatten().map(|(lane, _)| lane).chain(&self.unconnected)
    }

    fn lacks_connections(&self) -> bool {
        !self.unconnected.is_empty() || self.consumers.is_empty()
    }

    fn next_wake(&self, now_ns: u64) -> Option<u64> {
        let request = self.schedule.rate.and_then(|_| {
            let ready = self.producers.iter().flatten().filter(|(lane, p)| p.has_room(lane));
            ready.filter_map(|(lane, _)| lane.next_due(self.schedule, now_ns)).min()
        });
        request.into_iter().chain(self.lacks_connections().then_some(self.reconnect_at_ns)).min()
    }

    fn serve(&mut self, event: &mio::event::Event) -> Result<()> {
        let (token, clock, tally) = (event.token().0, &self.clock, &mut self.tally);
        if let Some(Some((lane, producer))) = self.producers.get_mut(token) {
            let received = producer.receive(event, lane, clock, tally);
            return match received {
                Ok(()) => self.send_produce(token),
                Err(failure) => self.producer_failed(token, failure),
            };
        }
        let index = token.wrapping_sub(FIRST_CONSUMER);
        let Some((reader, consumer)) = self.consumers.get_mut(index) else { return Ok(()) };
        let is_live = matches!(self.reading, Reading::Live);
        match consumer.receive(event, &mut self.readers[*reader].history, is_live, clock, tally) {
            Ok(()) => self.send_fetch(index),
            Err(failure) => self.consumer_failed(failure),
        }
    }

    fn send_everywhere(&mut self) -> Result<()> {
        (0..self.producers.len()).try_for_each(|token| self.send_produce(token))?;
        (0..self.consumers.len()).try_for_each(|index| self.send_fetch(index))
    }

    fn send_produce(&mut self, token: usize) -> Result<()> {
        let Some((lane, producer)) = &mut self.producers[token] else { return Ok(()) };
        let sent = producer.send(lane, self.schedule, &self.clock, &mut self.tally);
        sent.or_else(|failure| self.producer_failed(token, failure))
    }

    fn send_fetch(&mut self, index: usize) -> Result<()> {
        let Some((reader, consumer)) = self.consumers.get_mut(index) else { return Ok(()) };
        let wanted = |partition: usize, position| match &self.reading {
            Reading::Paused => false,
            Reading::Live => true,
            Reading::UpTo(ends) => position < ends[partition],
        };
        let sent = consumer.send(&self.readers[*reader].history, wanted, &self.clock);
        sent.or_else(|failure| self.consumer_failed(failure))
    }
}
