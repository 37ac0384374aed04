//! TLS for the generator's connections, and a certificate for the brokers that it starts.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::sync::{Arc, LazyLock, OnceLock};

use anyhow::{Context, Result, anyhow, ensure};
use rcgen::{CertifiedKey, KeyPair};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore};

/// Starts the address of a listener that needs TLS.
pub const SCHEME: &str = "tls://";
const READ_BYTES: usize = 256 << 10;

static CLIENT: OnceLock<Arc<ClientConfig>> = OnceLock::new();

/// Trusts these certificates from now on. Every broker gets the same cipher, AES-128-GCM.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, as the JDK does")]
pub fn trust(pem: &[u8]) -> Result<()> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
    ensure!(!roots.is_empty(), "it holds no certificate in PEM form");
    let cipher_suites = vec![ring::cipher_suite::TLS13_AES_128_GCM_SHA256];
    let provider = CryptoProvider { cipher_suites, ..ring::default_provider() };
    let config = ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_root_certificates(roots)
        .with_no_client_auth();
    CLIENT.get_or_init(|| config.into());
    Ok(())
}

/// The key and certificate of brokers on the loopback address, as one PEM file. It is trusted.
pub fn loopback_key_store() -> Result<String> {
    static MADE: LazyLock<Result<CertifiedKey<KeyPair>, rcgen::Error>> =
        LazyLock::new(|| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]));
    let made = MADE.as_ref().map_err(|error| anyhow!("cannot make a certificate: {error}"))?;
    trust(made.cert.pem().as_bytes())?;
    Ok(made.signing_key.serialize_pem() + &made.cert.pem())
}

/// A socket, blocking or not, with or without TLS.
pub struct Channel<S> {
    socket: BufReader<S>,
    session: Option<Box<ClientConnection>>,
}

impl<S: Read + Write> Channel<S> {
    pub fn plain(socket: S, buffer_bytes: usize) -> Self {
        Self { socket: BufReader::with_capacity(buffer_bytes, socket), session: None }
    }

    /// Shakes hands on a blocking socket.
    pub fn encrypted(mut socket: S, host: &str) -> Result<Self> {
        let config = CLIENT.get().context("a tls:// address needs --tls-ca")?;
        let mut session =
            ClientConnection::new(config.clone(), ServerName::try_from(host.to_owned())?)?;
        while session.is_handshaking() {
            session.complete_io(&mut socket)?;
        }
        Ok(Self { session: Some(Box::new(session)), ..Self::plain(socket, READ_BYTES) })
    }

    /// Call only between a reply and the next request, when nothing is buffered.
    pub fn convert<T: Read>(
        self,
        change: impl FnOnce(S) -> io::Result<T>,
    ) -> io::Result<Channel<T>> {
        let buffer_bytes = if self.is_encrypted() { READ_BYTES } else { 0 };
        let socket = BufReader::with_capacity(buffer_bytes, change(self.socket.into_inner())?);
        Ok(Channel { socket, session: self.session })
    }

    pub fn is_encrypted(&self) -> bool {
        self.session.is_some()
    }

    pub fn socket(&mut self) -> &mut S {
        self.socket.get_mut()
    }
}

impl<S: Read + Write> Read for Channel<S> {
    fn read(&mut self, space: &mut [u8]) -> io::Result<usize> {
        let Some(session) = &mut self.session else { return self.socket.read(space) };
        loop {
            match session.reader().read(space) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
            session.read_tls(&mut self.socket)?;
            session.process_new_packets().map_err(io::Error::other)?;
        }
    }
}

/// With TLS, what a write has taken may wait in a buffer until the next write or flush.
impl<S: Read + Write> Write for Channel<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.flush()?;
        match &mut self.session {
            Some(session) => session.writer().write(bytes),
            None => self.socket.get_mut().write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        while let Some(session) = self.session.as_mut().filter(|session| session.wants_write()) {
            session.write_tls(self.socket.get_mut())?;
        }
        Ok(())
    }
}
