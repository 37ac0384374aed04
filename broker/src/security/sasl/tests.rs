//! Both state machines, joined in memory, and the settings that lead to them.

use std::time::Duration;

use bytes::Bytes;
use corelane_protocol::Uuid;
use corelane_quorum::scram::{DecoyKey, ScramReset, ScramUsers};

use super::{
    credentials::Proof,
    login::{Login, Progress},
    session::{Facts, Step},
    *,
};
use crate::{config::Config, platform::Instant};

const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";
const LISTENERS: &str = "listeners=PLAINTEXT://:1,OUT://:2\n\
                         listener.security.protocol.map=PLAINTEXT:PLAINTEXT,OUT:SASL_PLAINTEXT";
const NOW: Instant = Instant::from_nanos(7);
const METADATA: &[u8] = &[0, 3, 0, 1, 0, 0, 0, 0, 255, 255, 0, 0, 0, 0];

fn session(more: &str) -> Session {
    let config = Config::from_text(&format!(
        "{LISTENERS}\nsasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512\n\
         listener.name.out.plain.sasl.jaas.config={PLAIN} user_ann=\"ann!\" user_bob=\"bob!\";\n\
         {more}"
    ));
    Session::new(config.unwrap().logins().unwrap().gate("OUT").unwrap().clone())
}

fn users() -> ScramUsers {
    let users = ["ann", "bob"].map(|user| {
        let text = format!("SCRAM-SHA-512=[name={user},password={user}!]");
        parse_first_user(&text, Uuid([3; 16])).unwrap()
    });
    let decoy_key = DecoyKey(Uuid([4; 16]));
    ScramReset { credentials: users.into(), decoy_key, is_provisional: false }.into()
}

fn receive(session: &mut Session, users: &ScramUsers, frame: &Bytes) -> Step {
    let random = Uuid([5; 16]);
    session.receive(frame, Facts { now: NOW, wall_ms: 0, random, users, has_searched_keys: false })
}

/// Each frame of the client passes through `tamper`. The error is the client's.
fn converse(
    session: &mut Session,
    users: &ScramUsers,
    [mechanism, user, password]: [&str; 3],
    mut tamper: impl FnMut(Bytes) -> Bytes,
) -> Result<Option<Duration>, String> {
    let credentials = Credentials::from_properties(&|key| match key {
        "sasl.mechanism" => Some(mechanism.into()),
        "sasl.jaas.config" => Some(format!("{PLAIN} username={user} password='{password}';")),
        _ => None,
    });
    let credentials = credentials.unwrap();
    let Proof::Password(secret) = credentials.proof.clone() else { unreachable!() };
    let (mut login, mut frame) = Login::begin(&credentials, secret, [6; 16]);
    loop {
        let reply = match receive(session, users, &tamper(frame.slice(4..))) {
            Step::Reply(reply) | Step::LoggedIn(reply) | Step::Failed { reply, .. } => reply,
            other => panic!("{other:?}"),
        };
        match login.receive(reply.slice(reply.len().min(4)..)).map_err(|it| it.to_string())? {
            Progress::Send(next) => frame = next,
            Progress::LoggedIn(lifetime) => return Ok(lifetime),
        }
    }
}

fn log_in(session: &mut Session, who: [&str; 3]) -> Result<Option<Duration>, String> {
    converse(session, &users(), who, |frame| frame)
}

#[test]
fn an_unknown_user_is_told_the_same_as_one_with_a_wrong_password() {
    for mechanism in ["PLAIN", "SCRAM-SHA-512"] {
        let mut admitted = session("");
        assert_eq!(log_in(&mut admitted, [mechanism, "ann", "ann!"]), Ok(None));
        assert_eq!(admitted.principal().as_str(), "User:ann");

        let wrong = log_in(&mut session(""), [mechanism, "ann", "bob!"]).unwrap_err();
        assert_eq!(log_in(&mut session(""), [mechanism, "eve", "bob!"]), Err(wrong));
    }
    let refused = log_in(&mut session(""), ["SCRAM-SHA-256", "ann", "ann!"]).unwrap_err();
    assert!(refused.ends_with("offers only PLAIN, SCRAM-SHA-512"), "{refused}");
}

#[test]
fn a_session_ends_on_time_and_is_renewed_only_by_the_same_user_and_mechanism() {
    let lifetime = Duration::from_secs(3);
    let admitted = || {
        let mut session = session("listener.name.out.plain.connections.max.reauth.ms=3000");
        assert_eq!(log_in(&mut session, ["PLAIN", "ann", "ann!"]), Ok(Some(lifetime)));
        session
    };
    assert!(!admitted().intercepts(METADATA, NOW + lifetime - Duration::from_nanos(1)));
    assert!(admitted().intercepts(METADATA, NOW + lifetime));
    assert_eq!(log_in(&mut admitted(), ["PLAIN", "ann", "ann!"]), Ok(Some(lifetime)));

    for other in [["PLAIN", "bob", "bob!"], ["PLAIN", "ann", "x"], ["SCRAM-SHA-512", "ann", "ann!"]]
    {
        let mut session = admitted();
        assert!(log_in(&mut session, other).is_err(), "{other:?}");
        assert!(session.intercepts(METADATA, NOW));
    }
}

#[test]
fn no_damage_to_a_frame_panics_or_lets_a_wrong_password_in() {
    let (mut rng, users, gate) = (fastrand::Rng::with_seed(1), users(), session("").gate);
    for round in 0..600 {
        let mut session = Session::new(gate.clone());
        let mechanism = if round % 20 == 0 { "SCRAM-SHA-512" } else { "PLAIN" };
        let damage = |frame: Bytes| {
            let (mut frame, at) = (frame.to_vec(), rng.usize(..frame.len()));
            match rng.u8(..6) {
                0 => frame.truncate(at),
                1 => frame[at] = rng.u8(..),
                2 => frame[at] = *rng.choice(b"\0,=\xff").unwrap(),
                _ => {}
            }
            frame.into()
        };
        converse(&mut session, &users, [mechanism, "ann", "wrong"], damage).ok();
        assert_eq!(session.user(), None);
    }
}

#[test]
fn settings_that_cannot_be_honoured_stop_the_start_and_show_no_secret() {
    let scram = "sasl.enabled.mechanisms=SCRAM-SHA-256";
    let between = format!("{scram}\ninter.broker.listener.name=OUT");
    let by = "sasl.mechanism.inter.broker.protocol";
    for (settings, problem) in [
        (String::new(), "sasl.enabled.mechanisms=GSSAPI: Corelane has no Kerberos"),
        (format!("{scram},GSSAPI"), "no Kerberos"),
        (format!("{scram}\nlistener.name.out.sasl.enabled.mechanisms="), "at least one"),
        (format!("{scram},PLAIN"), "listener.name.out.plain.sasl.jaas.config is not set"),
        (format!("{scram}\nsasl.jaas.config={PLAIN} password=\"hunter2\""), "semicolon"),
        (format!("{scram},OAUTHBEARER"), "no unsigned tokens"),
        (
            format!("{scram},OAUTHBEARER\nsasl.oauthbearer.jwks.endpoint.url=ftp://a:hunter2@b"),
            "https://",
        ),
        (format!("{scram}\nprincipal.builder.class=a.B"), "DefaultKafkaPrincipalBuilder"),
        (format!("{scram}\nlistener.name.plaintext.principal.builder.class=a.B"), "a.B"),
        (
            format!(
                "{scram}\nlistener.name.out.scram-sha-256.sasl.server.callback.handler.class=a.B"
            ),
            "listener.name.out.scram-sha-256.sasl.server.callback.handler.class",
        ),
        (format!("{scram}\ndelegation.token.secret.key=hunter2"), "no delegation tokens"),
        (between.clone(), "inter.broker.protocol=GSSAPI"),
        (format!("{between}\n{by}=PLAIN"), "add it to listener.name.out.sasl.enabled.mechanisms"),
        (format!("{between}\n{by}=SCRAM-SHA-256"), "say who logs in"),
    ] {
        let error = Config::from_text(&format!("{LISTENERS}\n{settings}")).unwrap_err().to_string();
        assert!(error.contains(problem) && !error.contains("hunter2"), "{settings}: {error}");
    }
}

#[test]
fn debug_output_shows_no_secret() {
    let jaas = format!("{PLAIN} username=ann password=hunter2 user_ann=hunter2;");
    let text = format!("{LISTENERS}\nsasl.enabled.mechanisms=PLAIN\nsasl.jaas.config={jaas}");
    let config = Config::from_text(&text).unwrap();
    let get = |key: &str| (key == "sasl.jaas.config").then(|| jaas.clone());
    let credentials = Credentials::for_mechanism(Mechanism::Plain, &get).unwrap();

    assert!(!format!("{config:?} {:?} {credentials:?}", config.describe()).contains("hunter2"));
    assert!(!format!("{:?}", users()).contains(|c: char| c.is_ascii_digit()));
}
