//! How connections are made and protected, for clients and between nodes alike.

mod accept;
mod certificates;
mod dial;
mod framing;
mod stream;
mod tls;

use std::sync::{Arc, atomic::AtomicI64};

use corelane_quorum::Image;

use self::certificates::Certificates;
#[cfg(any(test, feature = "fuzz"))]
pub(crate) use self::tls::fuzzing::TARGET as FUZZ_TARGET;
pub(crate) use self::tls::{client_config, server_name};
pub(crate) use self::{
    certificates::CertificateError,
    dial::Plane,
    framing::frame_size,
    stream::Stream,
    tls::{TlsPolicy, trusted_certificates},
};
use crate::{config::Config, platform::Io, security::sasl::Logins};

/// What a node needs to take and to make connections. All its cores share one.
pub(crate) struct Transport {
    config: Arc<Config>,
    certificates: Arc<Certificates>,
    pub(crate) logins: Logins,
    /// When a failed call was last warned about, by the wall clock.
    warned_at_ms: AtomicI64,
}

impl Transport {
    pub(crate) async fn start(
        io: &Io,
        config: &Arc<Config>,
    ) -> Result<Arc<Self>, CertificateError> {
        let certificates = Certificates::load(io, config).await?;
        let logins = config.logins().expect("loading the settings has checked them");
        Ok(Arc::new(Self {
            config: config.clone(),
            certificates,
            logins,
            warned_at_ms: AtomicI64::new(0),
        }))
    }

    /// Takes note of settings that were changed while running.
    pub(crate) fn follow(&self, image: &Image) {
        self.certificates.follow(image);
    }
}
