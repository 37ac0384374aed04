//! The record layer against rustls's own, and the rules of trust.

use std::{
    io::{Read, Write},
    path::Path,
    sync::Arc,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::{Bytes, BytesMut};
use corelane_storage::{Disk, OpenMode};
use futures_lite::future::zip;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    GeneralSubtree, IsCa, KeyPair, NameConstraints, SigningKey,
};
use rustls::{ClientConnection, ConnectionCommon, ServerConnection, sign::CertifiedKey};

use super::{
    Session,
    cipher::{DATA, MAX_CONTENT_BYTES},
    context::{Context, StoreFiles},
    der, handshake,
    keys::Keys,
    records::Opened,
    server_name, stores,
};
use crate::{
    config::TlsSettings,
    platform::{Io, Socket, sim::Sim},
};

const SUITES: [&str; 6] = [
    "TLS_AES_128_GCM_SHA256",
    "TLS_AES_256_GCM_SHA384",
    "TLS_CHACHA20_POLY1305_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
];
const HOST: &str = "node.example.com";

type Party = CertifiedIssuer<'static, KeyPair>;

fn party(name: &str, issuer: Option<&Party>, change: impl FnOnce(&mut CertificateParams)) -> Party {
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    change(&mut params);
    match issuer {
        Some(issuer) => CertifiedIssuer::signed_by(params, key, issuer).unwrap(),
        None => CertifiedIssuer::self_signed(params, key).unwrap(),
    }
}

fn as_authority(params: &mut CertificateParams) {
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
}

fn for_host(host: &str) -> impl FnOnce(&mut CertificateParams) {
    |params| {
        params.subject_alt_names = CertificateParams::new([host.into()]).unwrap().subject_alt_names
    }
}

fn settings(own: &Party, trusted: &Party, more: &[(&str, &str)]) -> TlsSettings {
    let (key, chain, trusted) = (own.key().serialize_pem(), own.pem(), trusted.pem());
    let usual = [
        ("ssl.keystore.type", "PEM"),
        ("ssl.truststore.type", "PEM"),
        ("ssl.keystore.key", &key),
        ("ssl.keystore.certificate.chain", &chain),
        ("ssl.truststore.certificates", &trusted),
    ];
    let property =
        |key: &str| more.iter().chain(&usual).find(|it| it.0 == key).map(|it| it.1.to_owned());
    TlsSettings::of_client(&property).unwrap()
}

fn context(own: &Party, trusted: &Party, more: &[(&str, &str)]) -> Context {
    Context::new(&settings(own, trusted, more), &StoreFiles::default()).unwrap()
}

fn self_trusting(suite: &str) -> Context {
    let own = party("node", None, for_host(HOST));
    context(&own, &own, &[("ssl.cipher.suites", suite)])
}

fn simulate(seed: u64, test: impl AsyncFnOnce(&Io, Socket, Socket) + 'static) {
    let sim = Sim::new(seed);
    let host = sim.host("node");
    host.disk().create_dir("/data");
    let main = host.start(async move |io| {
        let listener = io.listen("", 1).await.unwrap();
        let (client, server) = zip(io.connect("node", 1), io.accept(&listener)).await;
        test(&io, client.unwrap(), server.unwrap()).await;
    });
    sim.run(main).unwrap();
}

async fn shake_hands(
    io: &Io,
    context: &Context,
    client: &Socket,
    server: &Socket,
) -> [Box<Session>; 2] {
    let connecting =
        handshake::connect(io, client, context.client.clone(), server_name(HOST).unwrap());
    let (client, server) =
        zip(connecting, handshake::accept(io, server, context.server.clone())).await;
    [client.unwrap(), server.unwrap().0]
}

fn noise(rng: &mut fastrand::Rng, len: usize) -> Bytes {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes.into()
}

/// Mostly near the edge of a record.
fn some_len(rng: &mut fastrand::Rng) -> usize {
    match rng.bool() {
        true => rng.usize(1..4) * MAX_CONTENT_BYTES + rng.usize(0..3) - 1,
        false => rng.usize(1..3000),
    }
}

async fn recv_exactly(
    io: &Io,
    socket: &Socket,
    session: &Session,
    len: usize,
    room: usize,
) -> BytesMut {
    let mut buffer = BytesMut::with_capacity(room);
    while buffer.len() < len {
        let count;
        (count, buffer) = session.recv(io, socket, buffer).await;
        assert_ne!(count.unwrap(), 0);
    }
    buffer
}

/// Has rustls send `bytes`, and then read until it has as many.
async fn exchange<Side>(
    io: &Io,
    socket: &Socket,
    rustls: &mut ConnectionCommon<Side>,
    bytes: &[u8],
) -> Vec<u8> {
    rustls.set_buffer_limit(None);
    rustls.writer().write_all(bytes).unwrap();
    let mut answer = Vec::new();
    while answer.len() < bytes.len() {
        let mut wire = Vec::new();
        while rustls.write_tls(&mut wire).unwrap() > 0 {}
        io.send(socket, &mut vec![wire.into()], false).await.unwrap();
        let (count, wire) = io.recv(socket, BytesMut::with_capacity(20_000)).await;
        assert_ne!(count.unwrap(), 0);
        let mut wire = &wire[..];
        while !wire.is_empty() {
            rustls.read_tls(&mut wire).unwrap();
            rustls.process_new_packets().unwrap();
            rustls.reader().read_to_end(&mut answer).ok();
        }
    }
    answer
}

#[test]
fn rustls_reads_what_is_sealed_here_and_the_reverse_while_keys_change() {
    for (seed, suite) in (0..).zip(SUITES) {
        simulate(seed, async move |io, client, server| {
            let (context, is_tls13) = (self_trusting(suite), !suite.contains("ECDHE"));
            let mut rng = fastrand::Rng::with_seed(seed);
            let lens: Vec<_> = (0..20).map(|_| some_len(&mut rng)).collect();
            let messages: Vec<_> = lens.iter().map(|len| noise(&mut rng, *len)).collect();
            let asking = async {
                let name = server_name(HOST).unwrap();
                let mut rustls = ClientConnection::new(context.client.clone(), name).unwrap();
                for (round, message) in messages.iter().enumerate() {
                    assert!(
                        exchange(io, &client, &mut rustls, message).await == *message,
                        "{suite}"
                    );
                    if is_tls13 && round % 3 == 0 {
                        rustls.refresh_traffic_keys().unwrap();
                    }
                }
            };
            let echoing = async {
                let (session, _) =
                    handshake::accept(io, &server, context.server.clone()).await.unwrap();
                session.with(|records| records.max_wear = if is_tls13 { 2 } else { u64::MAX });
                for len in &lens {
                    let mut rest =
                        recv_exactly(io, &server, &session, *len, rng.usize(..70_000)).await;
                    let first = rest.split_to(rng.usize(..*len));
                    session.send(io, &server, &mut vec![first.freeze()], true).await.unwrap();
                    session.send(io, &server, &mut vec![rest.freeze()], false).await.unwrap();
                    assert!(!is_tls13 || session.with(|records| records.sealer.wear()) < 6);
                }
            };
            zip(asking, echoing).await;
        });
    }
}

#[test]
fn a_call_to_a_server_that_hands_out_tickets_passes_over_them() {
    simulate(1, async |io, client, server| {
        let context = self_trusting(SUITES[0]);
        let mut config = (*context.server).clone();
        config.send_tls13_tickets = 2;
        config.session_storage = rustls::server::ServerSessionMemoryCache::new(4);
        let mut rustls = ServerConnection::new(Arc::new(config)).unwrap();
        let calling = async {
            let name = server_name(HOST).unwrap();
            let session =
                handshake::connect(io, &client, context.client.clone(), name).await.unwrap();
            assert_eq!(recv_exactly(io, &client, &session, 4, 0).await, "ping");
            session.send(io, &client, &mut vec!["pong".into()], false).await.unwrap();
        };
        assert_eq!(zip(exchange(io, &server, &mut rustls, b"ping"), calling).await.0, b"pong");
    });
}

#[test]
fn ranges_of_a_file_arrive_between_other_bytes_and_then_the_goodbye() {
    for (seed, suite) in (0..).zip([SUITES[0], SUITES[3]]) {
        simulate(seed, async move |io, client, server| {
            let [reader, writer] = shake_hands(io, &self_trusting(suite), &client, &server).await;
            let content = noise(&mut fastrand::Rng::with_seed(seed), 700_000);
            let file = io.open(Path::new("/data/log"), OpenMode::Create).await.unwrap();
            io.write_at(&file, 0, vec![content.clone()]).await.unwrap();
            let record = MAX_CONTENT_BYTES;
            for len in
                [1, record, record + 1, 16 * record, 16 * record + 1, 16 * record + 2, 699_993]
            {
                let sending = async {
                    writer.send(io, &server, &mut vec![content.slice(..7)], true).await.unwrap();
                    writer.send_file(io, &server, &file, 7, len).await.unwrap();
                    writer.send(io, &server, &mut Vec::new(), false).await.unwrap();
                };
                let received =
                    zip(recv_exactly(io, &client, &reader, 7 + len, 50_000), sending).await.0;
                assert!(received == content[..7 + len], "{suite}, {len}");
            }
            assert!(writer.send_file(io, &server, &file, 699_999, 2).await.is_err());

            writer.say_goodbye(io, &server).await;
            assert_eq!(reader.recv(io, &client, BytesMut::new()).await.0.unwrap(), 0);
        });
    }
}

#[test]
fn a_changed_or_repeated_record_never_yields_data() {
    for suite in [SUITES[0], SUITES[3], SUITES[5]] {
        for damage in [0, 1, 2, 4, 5, 14, 22, usize::MAX] {
            simulate(1, async move |io, client, server| {
                let [reader, writer] =
                    shake_hands(io, &self_trusting(suite), &client, &server).await;
                let record = writer.with(|records| {
                    records.sealer.write_control(DATA, b"acknowledged");
                    records.sealer.take_sealed().concat()
                });
                let mut wire = BytesMut::from(&record.repeat(2)[..]);
                wire.get_mut(damage).into_iter().for_each(|byte| *byte ^= 1);

                assert!(
                    reader.with(|records| records.open(&mut wire, 0)).is_err(),
                    "{suite}, {damage}"
                );
            });
        }
    }
}

#[test]
fn records_without_data_are_limited_and_so_is_the_use_of_tls12_keys() {
    simulate(1, async |io, client, server| {
        let [reader, writer] = shake_hands(io, &self_trusting(SUITES[3]), &client, &server).await;
        let open_empty = |count| {
            let wire = writer.with(|records| {
                (0..count).for_each(|_| records.sealer.write_control(DATA, b""));
                records.sealer.take_sealed().concat()
            });
            reader.with(|records| records.open(&mut BytesMut::from(&wire[..]), 0))
        };
        assert_eq!(open_empty(10).unwrap(), Opened::Lacking(5));
        assert!(open_empty(100).is_err());

        writer.with(|records| records.max_wear = 0);
        assert!(writer.send(io, &server, &mut vec!["more".into()], false).await.is_err());
    });
}

/// Why the handshake fails, or nothing.
fn complaint(client: &Context, server: &Context) -> String {
    fn pass<A, B>(
        from: &mut ConnectionCommon<A>,
        to: &mut ConnectionCommon<B>,
    ) -> Result<(), rustls::Error> {
        let mut wire = Vec::new();
        while from.write_tls(&mut wire).unwrap() > 0 {}
        let mut wire = &wire[..];
        while !wire.is_empty() {
            to.read_tls(&mut wire).unwrap();
            to.process_new_packets()?;
        }
        Ok(())
    }
    let mut client =
        ClientConnection::new(client.client.clone(), server_name(HOST).unwrap()).unwrap();
    let mut server = ServerConnection::new(server.server.clone()).unwrap();
    while client.is_handshaking() || server.is_handshaking() {
        if let Err(error) =
            pass(&mut client, &mut server).and_then(|()| pass(&mut server, &mut client))
        {
            return format!("{error:?}");
        }
    }
    String::new()
}

#[test]
fn a_server_must_be_vouched_for_and_name_its_host() {
    let authority = party("authority", None, as_authority);
    let issued = |name, host| party(name, Some(&authority), for_host(host));
    let by_name = |name| party(name, Some(&authority), |_| {});
    let verdict = |server: &Party, trusted: &Party, more| {
        complaint(&context(trusted, trusted, more), &context(server, server, &[]))
    };
    assert_eq!(verdict(&issued("x", HOST), &authority, &[]), "");
    assert_eq!(verdict(&by_name(HOST), &authority, &[]), "");
    assert_eq!(verdict(&by_name("*.example.com"), &authority, &[]), "");
    for misnamed in [issued(HOST, "other.example.com"), by_name("other"), by_name("*.com")] {
        assert!(verdict(&misnamed, &authority, &[]).contains("NotValidForName"));
        assert_eq!(
            verdict(&misnamed, &authority, &[("ssl.endpoint.identification.algorithm", "")]),
            ""
        );
    }
    let stranger = party("stranger", None, as_authority);
    assert!(verdict(&issued("x", HOST), &stranger, &[]).contains("UnknownIssuer"));

    let limited = party("limited", None, |params| {
        as_authority(params);
        let permitted_subtrees = vec![GeneralSubtree::DnsName("example.org".into())];
        params.name_constraints =
            Some(NameConstraints { permitted_subtrees, excluded_subtrees: vec![] });
    });
    assert!(
        verdict(&party(HOST, Some(&limited), |_| {}), &limited, &[]).contains("NotValidForName")
    );
}

#[test]
fn a_listed_client_is_trusted_until_it_expires_and_vouches_for_nobody() {
    let node = party(HOST, None, as_authority);
    let verdict = |client: &Party, listed: &Party| {
        let server = context(&node, listed, &[("ssl.client.auth", "required")]);
        complaint(&context(client, &node, &[]), &server)
    };
    let listed = party("alice", None, |_| {});
    assert_eq!(verdict(&listed, &listed), "");
    assert!(verdict(&party("admin", Some(&listed), |_| {}), &listed).contains("UnknownIssuer"));
    assert!(verdict(&party("alice", None, |_| {}), &listed).contains("UnknownIssuer"));
    let expired = party("bob", None, |params| params.not_after = rcgen::date_time_ymd(2001, 1, 1));
    assert!(verdict(&expired, &expired).contains("Expired"));
}

/// The same certificate without its version and extensions, as `openssl x509 -req` writes them.
fn as_version_1(own: &Party, signer: &Party) -> String {
    let parts: Vec<_> = der::inside(own.der()).map(|part| part.whole).collect();
    let fields: Vec<_> = der::inside(parts[0]).skip(1).take(6).map(|field| field.whole).collect();
    let signed = der::encode(der::SEQUENCE, &fields);
    let signature = der::encode(3, &[&[0], &signer.key().sign(&signed).unwrap()]);
    let text = STANDARD.encode(der::encode(der::SEQUENCE, &[&signed, parts[1], &signature]));
    format!("-----BEGIN CERTIFICATE-----{text}-----END CERTIFICATE-----")
}

#[test]
fn a_certificate_of_version_1_needs_its_issuers_signature_and_its_own_key() {
    let authority = party("authority", None, as_authority);
    let (node, thief) = (party(HOST, Some(&authority), |_| {}), party("thief", None, |_| {}));
    for version in ["TLSv1.2", "TLSv1.3"] {
        let signed_by = |signer| {
            let chain = as_version_1(&node, signer);
            let more = [
                ("ssl.keystore.certificate.chain", &*chain),
                ("ssl.client.auth", "required"),
                ("ssl.enabled.protocols", version),
            ];
            context(&node, &authority, &more)
        };
        let (genuine, forged) = (signed_by(&authority), signed_by(&thief));
        assert_eq!(complaint(&genuine, &genuine), "");
        assert!(complaint(&forged, &genuine).contains("UnknownIssuer"));
        assert!(complaint(&genuine, &forged).contains("UnknownIssuer"));

        let mut stolen = context(&thief, &authority, &[]);
        let copy = CertifiedKey::new(genuine.keys.0[0].cert.clone(), stolen.keys.0[0].key.clone());
        Arc::make_mut(&mut stolen.client).client_auth_cert_resolver =
            Arc::new(Keys(vec![copy.into()]));
        assert!(complaint(&stolen, &genuine).contains("BadSignature"));
    }
}

#[test]
fn a_change_of_subject_or_a_lost_name_can_be_forbidden() {
    let earlier = party("node", None, for_host(HOST));
    let verdict = |later: Party, more| {
        let later_keys = context(&later, &later, &[]).keys;
        later_keys.check_succession(
            &context(&earlier, &earlier, &[]).keys,
            &settings(&later, &later, more),
        )
    };
    let strict = [("ssl.allow.dn.changes", "false"), ("ssl.allow.san.changes", "false")];
    assert_eq!(verdict(party("other", None, for_host("other")), &[]), Ok(()));
    assert_eq!(verdict(party("node", None, for_host(HOST)), &strict), Ok(()));
    assert!(
        verdict(party("other", None, for_host(HOST)), &strict).unwrap_err().contains("subject")
    );
    assert!(verdict(party("node", None, for_host("other")), &strict).unwrap_err().contains(HOST));
}

#[test]
fn a_store_that_is_cut_short_or_noise_is_refused_without_a_panic() {
    let own = party("node", None, |_| {});
    let of_type = |kind: &str| {
        TlsSettings::of_client(&|key| key.ends_with("store.type").then(|| kind.to_owned())).unwrap()
    };
    let (pem, jks) = (of_type("PEM"), of_type("JKS"));
    let text = own.key().serialize_pem() + &own.pem();
    assert_eq!(
        stores::identities(&pem, Some(text.replace('\n', " ").as_bytes())).unwrap().len(),
        1
    );
    for len in 0..text.rfind("CERTIFICATE").unwrap() {
        assert!(stores::identities(&pem, Some(&text.as_bytes()[..len])).is_err());
    }
    let mut rng = fastrand::Rng::with_seed(1);
    let jks_start = b"\xfe\xed\xfe\xed\0\0\0\x02\xff\xff\xff\xff\0\0\0\x01\0\0";
    for round in 0..500 {
        let file = [&jks_start[..round % (jks_start.len() + 1)], &noise(&mut rng, round)].concat();
        assert!(stores::identities(&jks, Some(&file)).is_err());
        assert!(stores::trusted(&jks, Some(&file)).is_err());
    }
}
