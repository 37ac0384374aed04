//! Both ends of a login. The parts of the input are frames without their sizes. The first byte
//! says whether the server gets them, or else with which mechanism a client does.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use corelane_protocol::Uuid;
use corelane_quorum::scram::{DecoyKey, ScramReset, ScramUsers};

use super::{
    Credentials, Gate, Mechanism, Session,
    login::{Login, Progress},
    parse_first_user,
    session::{Facts, Step},
};
use crate::{
    config::Secret,
    fuzzing::{Target, joined, load_settings, parts},
    platform::Instant,
};

pub(crate) const TARGET: Target = Target { name: "sasl", run, seeds, max_mib: 8 };

const SERVER: u8 = 0;
/// What comes before the message in the SaslAuthenticate request of a [`Login`].
const HEAD_BYTES: usize = 22;
/// It has the shape of a token too, which no key has signed.
const PASSWORD: &str = "eyJhbGciOiJSUzI1NiJ9.e30.AA";
const MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";

static GATE: LazyLock<Arc<Gate>> = LazyLock::new(|| {
    let settings = format!(
        "listeners=PLAINTEXT://:1,OUT://:2
         listener.security.protocol.map=PLAINTEXT:PLAINTEXT,OUT:SASL_PLAINTEXT
         sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
         sasl.oauthbearer.jwks.endpoint.url=file:never-read.json
         connections.max.reauth.ms=1000
         listener.name.out.plain.sasl.jaas.config={MODULE} user_ann=\"{PASSWORD}\";"
    );
    let logins = load_settings(settings.as_bytes()).expect("valid settings").logins();
    logins.expect("as above").gate("OUT").expect("it asks for logins").clone()
});

static USERS: LazyLock<ScramUsers> = LazyLock::new(|| {
    let user = format!("SCRAM-SHA-256=[name=ann,password={PASSWORD}]");
    let credentials = vec![parse_first_user(&user, Uuid([3; 16])).expect("a valid user")];
    ScramReset { credentials, decoy_key: DecoyKey(Uuid([4; 16])), is_provisional: false }.into()
});

/// The ends of the last messages of sound logins. Nonces are fixed, so each always holds.
static PROOFS: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    [0, 1].map(|mechanism| {
        let last = converse(mechanism)[0].pop().expect("the client has spoken");
        last[last.len() - PASSWORD.len()..].to_vec()
    })
});

fn run(input: &[u8]) {
    let Some((&role, input)) = input.split_first() else { return };
    let mut frames = parts(input).into_iter().map(Bytes::copy_from_slice);
    if role != SERVER {
        let (mut login, _) = begin(usize::from(role));
        frames.all(|frame| matches!(login.receive(frame), Ok(Progress::Send(_))));
        return;
    }
    let mut session = Session::new(GATE.clone());
    for frame in frames {
        match receive(&mut session, &frame) {
            Step::LoggedIn(_) => {
                let has = |proof: &Vec<u8>| frame.windows(proof.len()).any(|bytes| bytes == proof);
                assert!(session.user() == Some("ann") && PROOFS.iter().any(has), "it has no right");
            }
            Step::Close(_) | Step::Failed { closes: true, .. } => {
                return assert!(session.intercepts(&[], Instant::ZERO), "it would be served");
            }
            _ => {}
        }
    }
}

fn receive(session: &mut Session, frame: &Bytes) -> Step {
    let (now, random) = (Instant::from_nanos(1), Uuid([5; 16]));
    session
        .receive(frame, Facts { now, wall_ms: 0, random, users: &USERS, has_searched_keys: true })
}

fn begin(mechanism: usize) -> (Login, Bytes) {
    let jaas = format!("{MODULE} username=ann password=unused;");
    let property = |key: &str| (key == "sasl.jaas.config").then(|| jaas.clone());
    let mut credentials =
        Credentials::for_mechanism(Mechanism::Plain, &property).expect("valid settings");
    credentials.mechanism = Mechanism::ALL[mechanism % Mechanism::ALL.len()];
    Login::begin(&credentials, Secret::new(PASSWORD.to_owned()), [6; 16])
}

/// What the client has said, and what the server has.
fn converse(mechanism: usize) -> [Vec<Vec<u8>>; 2] {
    let ((mut login, first), mut session) = (begin(mechanism), Session::new(GATE.clone()));
    let (mut said, mut progress) = ([Vec::new(), Vec::new()], Ok(Progress::Send(first)));
    while let Ok(Progress::Send(frame)) = progress {
        let (Step::Reply(reply)
        | Step::LoggedIn(reply)
        | Step::Failed { reply, .. }
        | Step::Close(reply)) = receive(&mut session, &frame.slice(4..))
        else {
            break;
        };
        said[0].push(frame[4..].to_vec());
        said[1].push(reply[4..].to_vec());
        progress = login.receive(reply.slice(4..));
    }
    said
}

fn seeds() -> Vec<Vec<u8>> {
    let seeds = (0..Mechanism::ALL.len()).flat_map(|mechanism| {
        let [client, server] = converse(mechanism);
        // After a handshake of version 0 the messages are bare, so the fuzzer need not fit lengths.
        let mut bare = client.clone();
        bare[0][3] = 0;
        bare[1..].iter_mut().for_each(|frame| drop(frame.drain(..HEAD_BYTES)));
        let renewed = [client.clone(), client].concat();
        let role = (mechanism + Mechanism::ALL.len()) as u8;
        [(SERVER, bare), (SERVER, renewed), (role, server)]
            .map(|(role, frames)| [vec![role], joined(frames)].concat())
    });
    seeds.collect()
}
