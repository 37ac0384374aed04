//! The settings of logins.

use super::area::area;
use crate::{
    config::{
        Secret,
        setting::{ANY_LONG, Kind::*, Reason, int_from},
    },
    security::sasl::{LOGIN_HANDLERS, TOKEN_RETRIEVERS},
};

// Kafka's own classes, whose work Corelane does.
const SERVER_HANDLERS: &[&str] = &[
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler",
    "org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerValidatorCallbackHandler",
    "org.apache.kafka.common.security.plain.internals.PlainServerCallbackHandler",
    "org.apache.kafka.common.security.scram.internals.ScramServerCallbackHandler",
];
const CLIENT_HANDLERS: &[&str] = &[
    "org.apache.kafka.common.security.authenticator.SaslClientCallbackHandler",
    "org.apache.kafka.common.security.oauthbearer.internals.OAuthBearerSaslClientCallbackHandler",
];
const LOGIN_CLASSES: &[&str] = &[
    "org.apache.kafka.common.security.authenticator.DefaultLogin",
    "org.apache.kafka.common.security.oauthbearer.internals.OAuthBearerRefreshingLogin",
];
const TOKEN_VALIDATORS: &[&str] = &[
    "org.apache.kafka.common.security.oauthbearer.DefaultJwtValidator",
    "org.apache.kafka.common.security.oauthbearer.BrokerJwtValidator",
];
const PRINCIPAL_BUILDERS: &[&str] =
    &["org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder"];

area! {
    SaslSettings, "SASL", prefixes ["listener.name."];
    /// What a SASL listener offers, out of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER.
    /// Kafka's default is Kerberos, so it has to be set.
    "sasl.enabled.mechanisms": Text, default "GSSAPI";
    /// The users of PLAIN, and what this node logs in with at others.
    "sasl.jaas.config": Password => jaas_config: Option<Secret>;
    /// How this node logs in on other brokers' inter-broker listener.
    "sasl.mechanism.inter.broker.protocol": Text, default "GSSAPI";
    /// How this node logs in on the controllers' listener.
    "sasl.mechanism.controller.protocol": Text, default "GSSAPI";
    /// How long a login lasts before it has to be renewed. 0 sets no limit but a token's expiry.
    "connections.max.reauth.ms": ANY_LONG, default "0" => max_reauth_ms: Option<u64>;
    /// How long a failed login waits for its answer.
    "connection.failed.authentication.delay.ms": int_from(0), default "100"
        => failure_delay_ms: u64;
    /// The largest frame that is read before the login. Kafka's default is 524288.
    "sasl.server.max.receive.size": int_from(1), default "65536" => max_receive_bytes: usize;
    /// How long a new connection has to log in. Kafka has no such limit.
    "sasl.server.login.timeout.ms": int_from(1), default "30000" => login_timeout_ms: u64;

    /// Where the keys that sign tokens are: an `https://`, `http://` or `file:` address.
    "sasl.oauthbearer.jwks.endpoint.url": Text => jwks_url: Option<String>;
    /// How often the keys are fetched. A file is read at least every 2 seconds.
    "sasl.oauthbearer.jwks.endpoint.refresh.ms": Long(1), default "3600000" => jwks_refresh_ms: u64;
    /// The pause after a failed fetch of the keys. It doubles with each further one.
    "sasl.oauthbearer.jwks.endpoint.retry.backoff.ms": Long(1), default "100"
        => jwks_retry_backoff_ms: u64;
    /// The longest such pause, and the shortest between two fetches that unknown keys cause.
    "sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms": Long(1), default "10000"
        => jwks_retry_backoff_max_ms: u64;
    /// What a token's `iss` must be.
    "sasl.oauthbearer.expected.issuer": Text => expected_issuer: Option<String>;
    /// A list, of which a token's `aud` must name one. Without it, a token must have no `aud`.
    "sasl.oauthbearer.expected.audience": Text => expected_audience: Option<String>;
    /// The claim that holds the user's name.
    "sasl.oauthbearer.sub.claim.name": Text, default "sub" => subject_claim: String;
    /// How far the issuer's clock may be from this node's.
    "sasl.oauthbearer.clock.skew.seconds": int_from(0), default "30" => clock_skew_seconds: u32;

    /// Where this node gets its own token: the issuer's address, or a `file:` that holds one.
    "sasl.oauthbearer.token.endpoint.url": Text;
    /// This node's id at the issuer, in place of `clientId` in `sasl.jaas.config`.
    "sasl.oauthbearer.client.credentials.client.id": Text;
    /// This node's secret at the issuer, in place of `clientSecret` in `sasl.jaas.config`.
    "sasl.oauthbearer.client.credentials.client.secret": Password;
    /// The scope that this node asks for, in place of `scope` in `sasl.jaas.config`.
    "sasl.oauthbearer.scope": Text;
    /// Whether the id and secret are URL-encoded before they are sent to the issuer.
    "sasl.oauthbearer.header.urlencode": Bool, default "false";
    /// The share of its token's life after which this node gets another. At least 0.5.
    "sasl.login.refresh.window.factor": Ratio, default "0.8";
    /// How long connecting to the issuer may take.
    "sasl.login.connect.timeout.ms": int_from(1), default "10000" => connect_timeout_ms: u64;
    /// How long the issuer may take to answer.
    "sasl.login.read.timeout.ms": int_from(1), default "10000" => read_timeout_ms: u64;

    /// Changes nothing. Any class but Kafka's own stops the start, here and in the next six.
    "sasl.server.callback.handler.class": OneOf(SERVER_HANDLERS);
    /// Only Kafka's own.
    "sasl.client.callback.handler.class": OneOf(CLIENT_HANDLERS);
    /// Only Kafka's own.
    "sasl.login.callback.handler.class": OneOf(LOGIN_HANDLERS);
    /// Only Kafka's own.
    "sasl.login.class": OneOf(LOGIN_CLASSES);
    /// Only Kafka's own.
    "sasl.oauthbearer.jwt.validator.class": OneOf(TOKEN_VALIDATORS);
    /// Only Kafka's own, and not the one for the JWT bearer grant.
    "sasl.oauthbearer.jwt.retriever.class": OneOf(TOKEN_RETRIEVERS);
    /// Only Kafka's own.
    "principal.builder.class": OneOf(PRINCIPAL_BUILDERS);
    /// Corelane has no delegation tokens, so setting it stops the start.
    "delegation.token.secret.key": Password;
}

const IGNORED: &[(Reason, &str)] = &[
    (
        Reason::Because("it counts only with Kerberos, and enabling that stops the start"),
        "sasl.kerberos.kinit.cmd sasl.kerberos.min.time.before.relogin
         sasl.kerberos.principal.to.local.rules sasl.kerberos.service.name
         sasl.kerberos.ticket.renew.jitter sasl.kerberos.ticket.renew.window.factor",
    ),
    (
        Reason::Because("it counts only with delegation tokens, and enabling those stops the start"),
        "delegation.token.expiry.check.interval.ms delegation.token.expiry.time.ms
         delegation.token.max.lifetime.ms",
    ),
    (
        Reason::Because("it counts only with the JWT bearer grant, and choosing that stops the start"),
        "sasl.oauthbearer.assertion.algorithm sasl.oauthbearer.assertion.claim.aud
         sasl.oauthbearer.assertion.claim.exp.seconds sasl.oauthbearer.assertion.claim.iss
         sasl.oauthbearer.assertion.claim.jti.include sasl.oauthbearer.assertion.claim.nbf.seconds
         sasl.oauthbearer.assertion.claim.sub sasl.oauthbearer.assertion.file
         sasl.oauthbearer.assertion.private.key.file
         sasl.oauthbearer.assertion.private.key.passphrase sasl.oauthbearer.assertion.template.file",
    ),
    (
        Reason::Because("a node fetches its token when a link needs one, at most twice a second"),
        "sasl.login.refresh.buffer.seconds sasl.login.refresh.min.period.seconds
         sasl.login.refresh.window.jitter sasl.login.retry.backoff.max.ms
         sasl.login.retry.backoff.ms",
    ),
    (
        Reason::Because("a token's scope grants and denies nothing, as in Kafka's own authorizer"),
        "sasl.oauthbearer.scope.claim.name",
    ),
];
