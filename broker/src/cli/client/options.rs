//! How a command reaches the cluster.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use super::{Client, Failure};
use crate::{config::properties, security::sasl::Credentials, transport};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct ClientOptions {
    /// Brokers to ask first [default: bootstrap.servers in --command-config, or localhost:9092]
    #[arg(short, long, global = true, value_name = "HOST:PORT,...")]
    bootstrap_server: Option<String>,
    /// A Kafka client's properties, for TLS, SASL and client.id
    #[arg(short, long, global = true, value_name = "FILE")]
    command_config: Option<PathBuf>,
    /// How long to keep trying
    #[arg(long, global = true, value_name = "SECONDS", default_value_t = 30)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

/// What each connection needs.
pub(super) struct Access {
    pub client_id: String,
    pub tls: Option<Arc<rustls::ClientConfig>>,
    pub credentials: Option<Credentials>,
}

impl ClientOptions {
    pub fn client(&self) -> Result<Client, Failure> {
        let given = self.command_config.as_deref().map(read).transpose()?.unwrap_or_default();
        let get = |key: &str| given.get(key).cloned();
        let protocol = get("security.protocol").unwrap_or_default().to_uppercase();
        let (has_tls, has_sasl) = match protocol.as_str() {
            "" | "PLAINTEXT" => (false, false),
            "SSL" => (true, false),
            "SASL_PLAINTEXT" => (false, true),
            "SASL_SSL" => (true, true),
            other => {
                return Err(Failure::lasting(format!(
                    "security.protocol is {other}, but must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL"
                )));
            }
        };
        let tls = has_tls.then(|| transport::client_config(&get).map_err(Failure::lasting));
        let credentials =
            has_sasl.then(|| Credentials::from_properties(&get).map_err(Failure::lasting));
        let access = Access {
            client_id: get("client.id").unwrap_or_else(|| "corelane".to_owned()),
            tls: tls.transpose()?,
            credentials: credentials.transpose()?,
        };
        let servers = self.bootstrap_server.clone().or_else(|| get("bootstrap.servers"));
        let servers = servers.as_deref().unwrap_or("localhost:9092").split(',');
        Ok(Client {
            access,
            bootstrap: servers.map(|server| server.trim().to_owned()).collect(),
            timeout: Duration::from_secs(self.timeout),
            brokers: BTreeMap::new(),
            connections: BTreeMap::new(),
        })
    }
}

fn read(path: &Path) -> Result<BTreeMap<String, String>, Failure> {
    let name = path.display();
    let content =
        fs::read(path).map_err(|why| Failure::lasting(format!("cannot read {name}: {why}")))?;
    let entries = properties::parse(&properties::decode(&content))
        .map_err(|why| Failure::lasting(format!("{name}, line {}: {why}", why.line)))?;
    Ok(entries.into_iter().map(|entry| (entry.key, entry.value.trim().to_owned())).collect())
}
