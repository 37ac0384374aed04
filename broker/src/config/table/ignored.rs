//! Kafka's broker keys that Corelane knows and does not read, by the reason why.

use crate::config::setting::Reason::{self, Because, NotBuilt};

pub(super) const COMPACTION: Reason = NotBuilt("compaction");
pub(super) const THROTTLING: Reason = NotBuilt("throttled replication");
pub(super) const TIERED_STORAGE: Reason = Because("Corelane has no tiered storage");

const ZOOKEEPER: &str = "Corelane, like Kafka 4, keeps its metadata in a log of its own and needs no \
                         ZooKeeper; this node sees none of that cluster's topics";

pub(in crate::config) fn reason(key: &str) -> Option<Reason> {
    let matches =
        |known: &str| known.strip_suffix('*').map_or(known == key, |p| key.starts_with(p));
    GROUPS.iter().find(|(_, keys)| keys.split_whitespace().any(matches)).map(|(reason, _)| *reason)
}

pub(in crate::config) fn keys() -> impl Iterator<Item = &'static str> {
    GROUPS.iter().flat_map(|(_, keys)| keys.split_whitespace()).filter(|key| !key.ends_with('*'))
}

/// Blanks separate the keys. One that ends in `*` stands for all that start so.
pub(in crate::config) const GROUPS: &[(Reason, &str)] = &[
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
        COMPACTION,
        "log.cleaner.backoff.ms log.cleaner.dedupe.buffer.size log.cleaner.enable
         log.cleaner.io.buffer.load.factor log.cleaner.io.buffer.size
         log.cleaner.io.max.bytes.per.second log.cleaner.threads",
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
        NotBuilt("TLS, SASL or access control"),
        "allow.everyone.if.no.acl.found connection.failed.authentication.delay.ms
         connections.max.reauth.ms delegation.token.expiry.check.interval.ms
         delegation.token.expiry.time.ms delegation.token.max.lifetime.ms
         delegation.token.secret.key early.start.listeners principal.builder.class
         sasl.client.callback.handler.class sasl.enabled.mechanisms sasl.jaas.config
         sasl.kerberos.kinit.cmd sasl.kerberos.min.time.before.relogin
         sasl.kerberos.principal.to.local.rules sasl.kerberos.service.name
         sasl.kerberos.ticket.renew.jitter sasl.kerberos.ticket.renew.window.factor
         sasl.login.callback.handler.class sasl.login.class sasl.login.connect.timeout.ms
         sasl.login.read.timeout.ms sasl.login.refresh.buffer.seconds
         sasl.login.refresh.min.period.seconds sasl.login.refresh.window.factor
         sasl.login.refresh.window.jitter sasl.login.retry.backoff.max.ms
         sasl.login.retry.backoff.ms sasl.mechanism.controller.protocol
         sasl.mechanism.inter.broker.protocol sasl.oauthbearer.assertion.algorithm
         sasl.oauthbearer.assertion.claim.aud sasl.oauthbearer.assertion.claim.exp.seconds
         sasl.oauthbearer.assertion.claim.iss sasl.oauthbearer.assertion.claim.jti.include
         sasl.oauthbearer.assertion.claim.nbf.seconds sasl.oauthbearer.assertion.claim.sub
         sasl.oauthbearer.assertion.file sasl.oauthbearer.assertion.private.key.file
         sasl.oauthbearer.assertion.private.key.passphrase
         sasl.oauthbearer.assertion.template.file sasl.oauthbearer.client.credentials.client.id
         sasl.oauthbearer.client.credentials.client.secret sasl.oauthbearer.clock.skew.seconds
         sasl.oauthbearer.expected.audience sasl.oauthbearer.expected.issuer
         sasl.oauthbearer.jwks.endpoint.refresh.ms
         sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms
         sasl.oauthbearer.jwks.endpoint.retry.backoff.ms sasl.oauthbearer.jwks.endpoint.url
         sasl.oauthbearer.jwt.retriever.class sasl.oauthbearer.jwt.validator.class
         sasl.oauthbearer.scope sasl.oauthbearer.scope.claim.name sasl.oauthbearer.sub.claim.name
         sasl.oauthbearer.token.endpoint.url sasl.server.callback.handler.class
         sasl.server.max.receive.size security.providers ssl.allow.dn.changes
         ssl.allow.san.changes ssl.cipher.suites ssl.client.auth ssl.enabled.protocols
         ssl.endpoint.identification.algorithm ssl.engine.factory.class ssl.key.password
         ssl.keymanager.algorithm ssl.keystore.certificate.chain ssl.keystore.key
         ssl.keystore.location ssl.keystore.password ssl.keystore.type
         ssl.principal.mapping.rules ssl.protocol ssl.provider ssl.secure.random.implementation
         ssl.trustmanager.algorithm ssl.truststore.certificates ssl.truststore.location
         ssl.truststore.password ssl.truststore.type super.users",
    ),
    (
        Because("it is for Java plug-ins, which only a JVM can load"),
        "alter.config.policy.class.name client.quota.callback.class
         create.topic.policy.class.name kafka.metrics.polling.interval.secs
         kafka.metrics.reporters metric.reporters config.providers
         config.providers.*",
    ),
    (
        NotBuilt("settings for a single group, which this would limit"),
        "group.consumer.max.heartbeat.interval.ms group.consumer.max.session.timeout.ms
         group.consumer.min.heartbeat.interval.ms group.consumer.min.session.timeout.ms",
    ),
    (
        NotBuilt("the Streams rebalance protocol"),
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
        NotBuilt("quotas"),
        "alter.log.dirs.replication.quota.window.num
         alter.log.dirs.replication.quota.window.size.seconds controller.quota.window.num
         controller.quota.window.size.seconds max.connection.creation.rate max.connections.per.ip
         max.connections.per.ip.overrides quota.window.num quota.window.size.seconds
         replication.quota.window.num replication.quota.window.size.seconds",
    ),
    (
        NotBuilt("metrics"),
        "controller.performance.always.log.threshold.ms controller.performance.sample.period.ms
         metrics.num.samples metrics.recording.level metrics.sample.window.ms telemetry.max.bytes",
    ),
    (
        THROTTLING,
        "follower.replication.throttled.rate leader.replication.throttled.rate
         replica.alter.log.dirs.io.max.bytes.per.second",
    ),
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
    (NotBuilt("settings for a single listener"), "listener.name.*"),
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
