//! Start-up, core placement and shutdown.

pub(crate) mod data_dir;
pub(crate) mod layout;

use std::sync::Arc;

use self::{data_dir::DataDirError, layout::Layout};
use crate::{config::Config, platform::Io};

#[derive(Debug, thiserror::Error)]
pub(crate) enum NodeError {
    #[error(transparent)]
    DataDir(#[from] DataDirError),
}

/// Holds the data folders until a signal comes.
pub(crate) async fn run(io: Io, config: Arc<Config>, layout: Layout) -> Result<(), NodeError> {
    let dirs = data_dir::open_data_dirs(&io, &config).await?;
    dirs.mark_running(&io).await?;
    tracing::info!(engine = io.engine_name(), ?layout, "holding the data folders");
    io.shutdown_signal().await;
    Ok(dirs.mark_clean_shutdown(&io).await?)
}
