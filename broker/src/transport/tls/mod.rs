//! TLS 1.2 and 1.3. rustls does the handshake; records are then sealed and opened in place here.

mod cipher;
mod context;
mod der;
#[cfg(any(test, feature = "fuzz"))]
pub(super) mod fuzzing;
mod handshake;
mod keys;
mod listener;
mod mapping;
mod policy;
mod records;
mod sealer;
mod session;
mod stores;
mod subject;
#[cfg(test)]
mod tests;
mod trust;

use std::{io, sync::Arc};

use rustls::{ClientConfig, pki_types::ServerName};

use self::context::{Context, StoreFiles};
pub(super) use self::{
    cipher::{MAX_CONTENT_BYTES, MAX_RECORD_BYTES},
    listener::ListenerTls,
    session::Session,
};
pub(crate) use self::{context::TlsError, policy::TlsPolicy};
use crate::config::TlsSettings;

/// For a client with these Kafka properties, of which it reads the `ssl.*` keys. Blocks.
pub(crate) fn client_config(
    property: &dyn Fn(&str) -> Option<String>,
) -> Result<Arc<ClientConfig>, TlsError> {
    let settings = TlsSettings::of_client(property).map_err(TlsError)?;
    Ok(Context::new(&settings, &StoreFiles::read(&settings)?)?.client)
}

/// What a client with these Kafka properties trusts. Blocks.
pub(crate) fn trusted_certificates(
    property: &dyn Fn(&str) -> Option<String>,
) -> Result<Vec<stores::Certificate>, TlsError> {
    let settings = TlsSettings::of_client(property).map_err(TlsError)?;
    stores::trusted(&settings, StoreFiles::read(&settings)?.trust.as_deref()).map_err(TlsError)
}

/// What the certificate of the server at `host` must name.
pub(crate) fn server_name(host: &str) -> Result<ServerName<'static>, TlsError> {
    let without_zone = host.split_once('%').map_or(host, |(address, _)| address);
    let name = ServerName::try_from(without_zone.to_owned());
    name.map_err(|_| TlsError(format!("no certificate can name the host {host}")))
}

fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}
