//! Files that are read whole and replaced whole.

use std::{io, path::Path};

use bytes::Bytes;

use crate::{Disk, OpenMode};

/// Ends the name of a replacement until it is complete.
pub const UNFINISHED_SUFFIX: &str = ".tmp";

/// Returns the content of `path`, or `None` if there is no such file.
pub async fn read_whole(disk: &impl Disk, path: &Path) -> io::Result<Option<Bytes>> {
    let file = match disk.open(path, OpenMode::Existing).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    let size = disk.size(&file).await?;
    disk.read_at(&file, 0, size as usize).await.map(Some)
}

/// Replaces `dir/name` durably. A crash leaves either the old content or the new.
pub async fn replace_whole(
    disk: &impl Disk,
    dir: &Path,
    name: &str,
    content: Bytes,
) -> io::Result<()> {
    put_in_place(disk, dir, name, content).await?;
    disk.sync_dir(dir).await
}

/// As `replace_whole`, but power loss may undo it until `dir` is synced.
pub(crate) async fn put_in_place(
    disk: &impl Disk,
    dir: &Path,
    name: &str,
    content: Bytes,
) -> io::Result<()> {
    let unfinished = dir.join(format!("{name}{UNFINISHED_SUFFIX}"));
    let file = disk.open(&unfinished, OpenMode::Replace).await?;
    disk.write_synced_at(&file, 0, vec![content]).await?;
    disk.rename(&unfinished, &dir.join(name)).await
}
