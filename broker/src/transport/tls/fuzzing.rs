//! The record layer, after a real handshake. The input's first two bytes pick the suite, the
//! direction and the size of each read. Each part is a byte for what the peer does, and content.

use std::sync::LazyLock;

use bytes::BytesMut;
use futures_lite::future::zip;

use super::{
    MAX_CONTENT_BYTES, MAX_RECORD_BYTES, Session,
    cipher::{CHANGE_CIPHER_SPEC, DATA},
    context::{Context, StoreFiles},
    handshake,
    records::{Opened, Records},
    server_name,
};
use crate::{
    config::TlsSettings,
    fuzzing::{Target, joined, parts},
    platform::sim::Sim,
};

pub(crate) const TARGET: Target = Target { name: "tls_records", run, seeds, max_mib: 8 };

/// As many records without data as may come in a row.
const MAX_ACTIONS: usize = 64;
const HOST: &str = "test";
const SUITES: [&str; 4] = [
    "TLS_AES_128_GCM_SHA256",
    "TLS_CHACHA20_POLY1305_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
];

static CONTEXTS: LazyLock<[Context; 4]> = LazyLock::new(|| {
    let own = rcgen::generate_simple_self_signed([HOST.to_owned()]).expect("a valid name");
    SUITES.map(|suite| {
        let settings = TlsSettings::of_client(&|key| match key {
            "ssl.keystore.type" | "ssl.truststore.type" => Some("PEM".into()),
            "ssl.keystore.key" => Some(own.signing_key.serialize_pem()),
            "ssl.keystore.certificate.chain" | "ssl.truststore.certificates" => {
                Some(own.cert.pem())
            }
            "ssl.cipher.suites" => Some(suite.into()),
            _ => None,
        });
        Context::new(&settings.expect("valid settings"), &StoreFiles::default())
            .expect("valid keys")
    })
});

/// What the peer has put on the wire, and the data in it.
#[derive(Default)]
struct Sent {
    wire: Vec<u8>,
    data: Vec<u8>,
    breaks_rules: bool,
}

fn run(input: &[u8]) {
    let [choices, read_size, input @ ..] = input else { return };
    let mut ends = shake_hands(&CONTEXTS[usize::from(choices & 3)]);
    ends.rotate_left(usize::from(choices >> 7));
    let mut sent = Sent::default();
    for (action, content) in
        parts(input).into_iter().take(MAX_ACTIONS).filter_map(<[u8]>::split_first)
    {
        ends[0].with(|peer| sent.act(peer, *action, content));
    }

    let (mut buffer, mut received) = (BytesMut::new(), 0);
    let read_size = (usize::from(*read_size) + 1).max(sent.wire.len() / 200);
    'reads: for read in sent.wire.chunks(read_size) {
        buffer.extend_from_slice(read);
        while let Some(opened) = ends[1]
            .with(|records| records.open(&mut buffer, received))
            .ok()
            .filter(|it| *it != Opened::Closed)
        {
            let Opened::Data(len) = opened else {
                assert!(buffer.len() - received < MAX_RECORD_BYTES);
                continue 'reads;
            };
            received += len;
            buffer.extend(ends[1].with(|records| std::mem::take(&mut records.unopened)));
        }
        break;
    }
    assert!(sent.data.starts_with(&buffer[..received]), "data was forged");
    assert!(sent.breaks_rules || received == sent.data.len(), "data was lost");
    ends[1].with(|records| records.fit_sealer().is_ok());
}

impl Sent {
    fn act(&mut self, peer: &mut Records, action: u8, content: &[u8]) {
        let (variant, action) = (action >> 3, action & 7);
        let content = &content[..content.len().min(MAX_CONTENT_BYTES / 2)];
        match action {
            0 | 1 => {
                let data = if action == 0 {
                    content.to_vec()
                } else {
                    [variant].repeat(MAX_CONTENT_BYTES - 1 + content.len())
                };
                let rest = peer.sealer.write_in_place(data[..].into());
                peer.sealer.write(&rest, 0);
                peer.sealer.end_record();
                self.data.extend(data);
            }
            2 => {
                let max_wear = std::mem::take(&mut peer.max_wear);
                peer.fit_sealer().ok();
                peer.max_wear = max_wear;
            }
            3 => {
                let padded = [content, &[DATA], &vec![0; variant.into()]].concat();
                peer.sealer.write_control(0, &padded);
                self.data.extend(content);
            }
            4 => peer.sealer.write_control(CHANGE_CIPHER_SPEC + variant % 3, content),
            _ => self.wire.extend(content),
        }
        self.breaks_rules |= action > 2;
        self.wire.extend(peer.sealer.take_sealed().concat());
    }
}

fn shake_hands(context: &Context) -> [Box<Session>; 2] {
    let sim = Sim::new(1);
    let io = &sim.io();
    let shaken = sim.run(async {
        let listener = io.listen("", 1).await?;
        let (client, server) = zip(io.connect(HOST, 1), io.accept(&listener)).await;
        let (client, server, name) = (client?, server?, server_name(HOST).expect("a valid name"));
        let connecting = handshake::connect(io, &client, context.client.clone(), name);
        let (client, server) =
            zip(connecting, handshake::accept(io, &server, context.server.clone())).await;
        std::io::Result::Ok([client?, server?.0])
    });
    shaken.expect("both ends trust the certificate")
}

fn seeds() -> Vec<Vec<u8>> {
    let (handshake, alert) = (4 + 2 * 8, 4 + 8);
    let conversations: [&[&[u8]]; 4] = [
        &[b"\0data", b"\x02", b"\x01!!", b"\0more"],
        &[b"\x13padded", &[alert, 1, 90], b"\0data", &[alert, 1, 0]],
        &[&[handshake, 4, 0, 0], &[handshake, 1, 7], &[handshake, 24, 0, 0, 1, 1]],
        &[b"\0data", b"\x05\x17\x03\x03\0\x20 thirty-two bytes of no record.."],
    ];
    let seed = |choices, parts: &[&[u8]]| {
        [vec![choices, 6], joined(parts.iter().map(|it| it.to_vec()))].concat()
    };
    [0, 129, 2, 131]
        .into_iter()
        .flat_map(|choices| conversations.map(|it| seed(choices, it)))
        .collect()
}
