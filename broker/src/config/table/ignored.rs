//! Kafka's broker keys that Corelane knows and does not read, by the reason why.

use crate::config::setting::Reason::{self, Because, NotBuilt};

pub(super) const TIERED_STORAGE: Reason = Because("Corelane has no tiered storage");

const ZOOKEEPER: &str = "Corelane, like Kafka 4, keeps its metadata in a log of its own and needs no \
                         ZooKeeper; this node sees none of that cluster's topics";

pub(in crate::config) fn reason(key: &str) -> Option<Reason> {
    let matches =
        |known: &str| known.strip_suffix('*').map_or(known == key, |p| key.starts_with(p));
    groups().find(|(_, keys)| keys.split_whitespace().any(matches)).map(|(reason, _)| *reason)
}

pub(in crate::config) fn keys() -> impl Iterator<Item = &'static str> {
    groups().flat_map(|(_, keys)| keys.split_whitespace()).filter(|key| !key.ends_with('*'))
}

pub(in crate::config) fn groups() -> impl Iterator<Item = &'static (Reason, &'static str)> {
    super::AREAS.iter().flat_map(|area| area.ignored).chain(GROUPS)
}

/// Blanks separate the keys. One that ends in `*` stands for all that start so.
const GROUPS: &[(Reason, &str)] = &[
    (
        TIERED_STORAGE,
        "remote.fetch.max.wait.ms remote.list.offsets.request.timeout.ms
         remote.log.index.file.cache.total.size.bytes remote.log.manager.copier.thread.pool.size
         remote.log.manager.copy.max.bytes.per.second remote.log.manager.copy.quota.window.num
         remote.log.manager.copy.quota.window.size.seconds
         remote.log.manager.expiration.thread.pool.size
         remote.log.manager.fetch.max.bytes.per.second remote.log.manager.fetch.quota.window.num
         remote.log.manager.fetch.quota.window.size.seconds remote.log.manager.task.interval.ms
         remote.log.manager.task.retry.backoff.max.ms remote.log.manager.task.retry.backoff.ms
         remote.log.manager.task.retry.jitter remote.log.manager.thread.pool.size
         remote.log.metadata.custom.metadata.max.bytes remote.log.metadata.manager.class.name
         remote.log.metadata.manager.class.path remote.log.metadata.manager.impl.prefix
         remote.log.metadata.manager.listener.name remote.log.reader.max.pending.tasks
         remote.log.reader.threads remote.log.storage.manager.class.name
         remote.log.storage.manager.class.path remote.log.storage.manager.impl.prefix
         remote.log.storage.system.enable rlmm.config.* rsm.config.* remote.log.metadata.*",
    ),
    (
        NotBuilt("share groups"),
        "group.share.assignors group.share.delivery.count.limit group.share.enable
         group.share.heartbeat.interval.ms group.share.max.heartbeat.interval.ms
         group.share.max.record.lock.duration.ms group.share.max.session.timeout.ms
         group.share.max.share.sessions group.share.max.size
         group.share.min.heartbeat.interval.ms group.share.min.record.lock.duration.ms
         group.share.min.session.timeout.ms group.share.partition.max.record.locks
         group.share.persister.class.name group.share.record.lock.duration.ms
         group.share.session.timeout.ms share.coordinator.append.linger.ms
         share.coordinator.cold.partition.snapshot.interval.ms share.coordinator.load.buffer.size
         share.coordinator.snapshot.update.records.per.snapshot
         share.coordinator.state.topic.compression.codec share.coordinator.state.topic.min.isr
         share.coordinator.state.topic.num.partitions
         share.coordinator.state.topic.prune.interval.ms
         share.coordinator.state.topic.replication.factor
         share.coordinator.state.topic.segment.bytes share.coordinator.threads
         share.coordinator.write.timeout.ms share.fetch.purgatory.purge.interval.requests",
    ),
    (
        Because("it sizes JVM threads; Corelane runs one thread for each core, see core.count"),
        "background.threads group.coordinator.threads num.io.threads num.network.threads
         num.recovery.threads.per.data.dir num.replica.alter.log.dirs.threads
         num.replica.fetchers",
    ),
    (
        Because("it sizes a JVM queue; Corelane bounds requests by core.memory.bytes"),
        "delete.records.purgatory.purge.interval.requests fetch.purgatory.purge.interval.requests
         producer.purgatory.purge.interval.requests queued.max.request.bytes queued.max.requests",
    ),
    (
        Because("it is for Java plug-ins, which only a JVM can load"),
        "kafka.metrics.polling.interval.secs kafka.metrics.reporters metric.reporters
         config.providers config.providers.*",
    ),
    (
        NotBuilt("Streams rebalance protocol"),
        "group.streams.heartbeat.interval.ms group.streams.max.heartbeat.interval.ms
         group.streams.max.session.timeout.ms group.streams.max.size
         group.streams.max.standby.replicas group.streams.min.heartbeat.interval.ms
         group.streams.min.session.timeout.ms group.streams.num.standby.replicas
         group.streams.session.timeout.ms",
    ),
    (
        Because("Corelane's group coordinator works differently"),
        "group.consumer.regex.refresh.interval.ms group.coordinator.append.linger.ms
         offsets.load.buffer.size offsets.topic.compression.codec",
    ),
    (NotBuilt("two-phase commit"), "transaction.two.phase.commit.enable"),
    (
        Because("a request goes on as soon as the last transaction has ended"),
        "add.partitions.to.txn.retry.backoff.ms",
    ),
    (Because("transactions are loaded in small slices"), "transaction.state.log.load.buffer.size"),
    (
        Because("the quorum takes its timeouts from broker.session.timeout.ms, and never gives up"),
        "controller.quorum.append.linger.ms controller.quorum.election.backoff.max.ms
         controller.quorum.election.timeout.ms controller.quorum.fetch.timeout.ms
         controller.quorum.request.timeout.ms controller.quorum.retry.backoff.ms
         controller.socket.timeout.ms initial.broker.registration.timeout.ms request.timeout.ms
         socket.connection.setup.timeout.max.ms socket.connection.setup.timeout.ms",
    ),
    (
        Because("leaders push to their followers, which do not fetch"),
        "replica.fetch.backoff.ms replica.fetch.max.bytes replica.fetch.min.bytes
         replica.fetch.response.max.bytes replica.fetch.wait.max.ms
         replica.socket.receive.buffer.bytes replica.socket.timeout.ms",
    ),
    (
        Because("Corelane keeps its metadata log in its own way"),
        "internal.metadata.delete.delay.millis internal.metadata.log.segment.bytes
         internal.metadata.max.batch.size.in.bytes internal.metadata.max.fetch.size.in.bytes
         metadata.log.max.snapshot.interval.ms metadata.log.segment.bytes metadata.log.segment.ms
         metadata.max.idle.interval.ms metadata.max.retention.bytes metadata.max.retention.ms",
    ),
    (
        Because("it tunes a part of Kafka that Corelane does differently"),
        "log.flush.start.offset.checkpoint.interval.ms log.initial.task.delay.ms
         producer.id.expiration.check.interval.ms server.max.startup.time.ms
         socket.listen.backlog.size unstable.api.versions.enable unstable.feature.versions.enable
         log.dir.failure.timeout.ms replica.high.watermark.checkpoint.interval.ms
         unclean.leader.election.interval.ms",
    ),
    (Because(ZOOKEEPER), "zookeeper.connect"),
    (Because("Corelane does not use ZooKeeper"), "zookeeper.*"),
    (
        Because("Kafka 4 no longer has it, and neither does Corelane"),
        "auto.include.jmx.reporter broker.id.generation.enable control.plane.listener.name
         delegation.token.master.key inter.broker.protocol.version
         leader.imbalance.per.broker.percentage log.message.downconversion.enable
         log.message.format.version log.message.timestamp.difference.max.ms
         offsets.commit.required.acks password.encoder.* reserved.broker.max.id",
    ),
];
