//! The TLS of all of a node's listeners, kept in step with the files and settings behind it.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use corelane_quorum::Image;

use super::tls::{ListenerTls, TlsError};
use crate::{config::Config, platform::Io};

/// Files are compared by content: a swapped link or a restored time stamp hides no change.
const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub(crate) enum CertificateError {
    #[error("cannot set up TLS for the listener {listener}: {source}")]
    Unusable { listener: String, source: TlsError },
    #[error("cannot start a thread to read the certificates: {0}")]
    Thread(#[from] std::io::Error),
}

pub(super) struct Certificates {
    listeners: Vec<ListenerTls>,
    /// With the changes that were made while running.
    config: Mutex<Arc<Config>>,
}

impl Certificates {
    /// Goes on watching for as long as the core of `io` runs.
    pub(super) async fn load(io: &Io, config: &Arc<Config>) -> Result<Arc<Self>, CertificateError> {
        let mut listeners = Vec::new();
        for name in config.listeners_in_use() {
            if config.security_protocol(name).has_tls() {
                let (config, listener, now) = (config.clone(), name.to_owned(), io.wall_ms());
                let loading = io.run_blocking(move || {
                    ListenerTls::load(&config, &listener, now)
                        .map_err(|source| CertificateError::Unusable { listener, source })
                });
                listeners.push(loading.await??);
            }
        }
        let certificates = Arc::new(Self { listeners, config: Mutex::new(config.clone()) });
        if !certificates.listeners.is_empty() {
            io.spawn(certificates.clone().watch(io.clone()));
        }
        Ok(certificates)
    }

    /// `None` for a listener without TLS.
    pub(super) fn of(&self, listener: &str) -> Option<&ListenerTls> {
        self.listeners.iter().find(|tls| tls.name == listener)
    }

    pub(super) fn follow(&self, image: &Image) {
        if !self.listeners.is_empty() {
            let mut config = self.config.lock().unwrap_or_else(PoisonError::into_inner);
            *config = config.under(image);
        }
    }

    async fn watch(self: Arc<Self>, io: Io) {
        loop {
            io.sleep(LOOK_EVERY).await;
            let config = self.config.lock().unwrap_or_else(PoisonError::into_inner).clone();
            let (certificates, now) = (self.clone(), io.wall_ms());
            let looking = io.run_blocking(move || {
                for listener in &certificates.listeners {
                    listener.reload(&config.tls_of(&listener.name), now);
                }
            });
            // Without a thread to spare, the next look will do.
            looking.await.ok();
        }
    }
}
