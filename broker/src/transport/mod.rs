//! How connections are made and protected, for clients and between nodes alike.

mod accept;
mod certificates;
mod dial;
mod stream;
mod tls;

use std::sync::{Arc, atomic::AtomicI64};

use corelane_quorum::Image;

use self::certificates::Certificates;
#[allow(unused_imports)]
pub(crate) use self::tls::{TlsError, client_config, server_name};
pub(crate) use self::{
    certificates::CertificateError, dial::Plane, stream::Stream, tls::TlsPolicy,
};
use crate::{config::Config, platform::Io};

/// What a node needs to take and to make connections. All its cores share one.
pub(crate) struct Transport {
    config: Arc<Config>,
    certificates: Arc<Certificates>,
    /// When a failed call was last warned about, by the wall clock.
    warned_at_ms: AtomicI64,
}

impl Transport {
    pub(crate) async fn start(
        io: &Io,
        config: &Arc<Config>,
    ) -> Result<Arc<Self>, CertificateError> {
        let certificates = Certificates::load(io, config).await?;
        Ok(Arc::new(Self { config: config.clone(), certificates, warned_at_ms: AtomicI64::new(0) }))
    }

    /// Takes note of settings that were changed while running.
    pub(crate) fn follow(&self, image: &Image) {
        self.certificates.follow(image);
    }
}
