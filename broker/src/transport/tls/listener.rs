//! One listener's TLS, for the connections that it takes and for calls to its namesakes.

use std::{
    io,
    sync::{Arc, Mutex, PoisonError, RwLock},
    time::Duration,
};

use rustls::pki_types::UnixTime;

use super::{
    Session, TlsError,
    context::{Context, StoreFiles, in_key_store},
    handshake, invalid, server_name, subject,
};
use crate::{
    config::{Config, TlsSettings},
    platform::{Io, Socket},
    security::Principal,
};

pub(in crate::transport) struct ListenerTls {
    pub name: String,
    /// On a SASL listener, a certificate only opens the door.
    names_by_certificate: bool,
    /// As in Kafka, a certificate that would cut this broker off from the others is refused.
    must_trust_itself: bool,
    handshake_timeout: Duration,
    /// Looked at once for each handshake.
    context: RwLock<Arc<Context>>,
    /// Whether it was good or not, so that each state of the files is tried and reported once.
    last_seen: Mutex<Result<StoreFiles, TlsError>>,
}

impl ListenerTls {
    /// Blocks.
    pub fn load(config: &Config, name: &str, wall_ms: i64) -> Result<Self, TlsError> {
        let settings = config.tls_of(name);
        let files = StoreFiles::read(&settings)?;
        let context = Arc::new(Context::new(&settings, &files)?);
        let listener = Self {
            name: name.to_owned(),
            names_by_certificate: !config.security_protocol(name).has_sasl(),
            must_trust_itself: name == config.inter_broker_listener() && !config.runs_alone(),
            handshake_timeout: Duration::from_millis(settings.handshake_timeout_ms),
            context: RwLock::new(context.clone()),
            last_seen: Mutex::new(Ok(files)),
        };
        listener.vet(&context, &settings, wall_ms)?;
        Ok(listener)
    }

    /// Takes up the stores if their files have changed. Open connections keep their keys. Blocks.
    pub fn reload(&self, settings: &TlsSettings, wall_ms: i64) {
        let files = StoreFiles::read(settings);
        let mut last_seen = self.last_seen.lock().unwrap_or_else(PoisonError::into_inner);
        if *last_seen == files {
            return;
        }
        last_seen.clone_from(&files);
        let loaded = files.and_then(|files| {
            let context = Context::new(settings, &files)?;
            let succession = context.keys.check_succession(&self.context().keys, settings);
            succession.map_err(|problem| in_key_store(settings, problem))?;
            self.vet(&context, settings, wall_ms).map(|()| context)
        });
        match loaded {
            Ok(context) => {
                *self.context.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(context);
                tracing::info!("{} has reloaded its certificates", self.name);
            }
            Err(error) => tracing::error!("{} keeps its former certificates: {error}", self.name),
        }
    }

    fn vet(&self, context: &Context, settings: &TlsSettings, wall_ms: i64) -> Result<(), TlsError> {
        let now = Duration::from_millis(wall_ms.max(0) as u64);
        if self.must_trust_itself {
            return context.check_own_chains(settings, UnixTime::since_unix_epoch(now));
        }
        for end in context.keys.leaves().map(|leaf| leaf.validity().not_after) {
            if end.timestamp() < now.as_secs() as i64 {
                tracing::warn!("the certificate of {} expired on {end}; renew it", self.name);
            }
        }
        Ok(())
    }

    fn context(&self) -> Arc<Context> {
        self.context.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub async fn accept(&self, io: &Io, socket: &Socket) -> io::Result<(Box<Session>, Principal)> {
        let context = self.context();
        let handshake = handshake::accept(io, socket, context.server.clone());
        let finished = io.timeout_at(io.now() + self.handshake_timeout, handshake).await;
        let late = || invalid("it took longer than ssl.handshake.timeout.ms");
        let (session, certificate) = finished.ok_or_else(late)??;
        let Some(certificate) = certificate.filter(|_| self.names_by_certificate) else {
            return Ok((session, Principal::anonymous()));
        };
        let subject =
            subject::of(&certificate).ok_or_else(|| invalid("its subject is unreadable"))?;
        match context.rules.apply(&subject) {
            Some(name) => Ok((session, Principal::user(&name))),
            None => Err(invalid(format!("none of ssl.principal.mapping.rules matches {subject}"))),
        }
    }

    pub async fn connect(&self, io: &Io, socket: &Socket, host: &str) -> io::Result<Box<Session>> {
        let name = server_name(host).map_err(invalid)?;
        handshake::connect(io, socket, self.context().client.clone(), name).await
    }
}
