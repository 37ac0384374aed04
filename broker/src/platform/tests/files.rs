use std::{io::ErrorKind, path::PathBuf};

use corelane_storage::{Disk, OpenMode};
use futures_util::future::join_all;

use super::{pattern, pieces};
use crate::platform::Io;

on_every_engine!(
    open_modes_create_keep_and_empty,
    a_write_of_more_pieces_than_one_call_takes_reads_back,
    prompt_writes_read_back_wherever_they_are_made,
    reads_stop_at_the_end_and_gaps_read_as_zeroes,
    a_removed_file_stays_readable,
    folders_list_in_order_and_refuse_removal_until_empty,
    more_writes_and_syncs_than_workers_or_ring_entries_all_finish,
    a_lock_is_exclusive_until_dropped,
);

async fn open_modes_create_keep_and_empty(io: Io, folder: PathBuf) {
    let path = folder.join("file");
    assert_eq!(io.open(&path, OpenMode::Existing).await.unwrap_err().kind(), ErrorKind::NotFound);
    let file = io.open(&path, OpenMode::Create).await.unwrap();
    io.write_synced_at(&file, 0, pieces("hello")).await.unwrap();

    for (mode, size) in [(OpenMode::Existing, 5), (OpenMode::Create, 5), (OpenMode::Replace, 0)] {
        let file = io.open(&path, mode).await.unwrap();
        assert_eq!(io.size(&file).await.unwrap(), size, "{mode:?}");
    }
}

async fn a_write_of_more_pieces_than_one_call_takes_reads_back(io: Io, folder: PathBuf) {
    let file = io.open(&folder.join("file"), OpenMode::Create).await.unwrap();
    let content = pattern(1_500_000);
    let mut pieces: Vec<_> = content.chunks(499).map(|chunk| content.slice_ref(chunk)).collect();
    pieces.insert(7, Default::default());

    io.write_at(&file, 3, pieces).await.unwrap();
    io.write_at(&file, 9_000_000, vec![]).await.unwrap();

    assert!(io.read_at(&file, 3, usize::MAX).await.unwrap() == content);
}

async fn prompt_writes_read_back_wherever_they_are_made(io: Io, folder: PathBuf) {
    let file = io.open(&folder.join("file"), OpenMode::Create).await.unwrap();
    let mut position = 0;
    for (inline, size) in [(false, 100), (true, 100), (true, 600_000), (true, 3_000_000)] {
        io.set_inline_writes(inline);
        let content = pattern(size);
        let pieces = content.chunks(499).map(|chunk| content.slice_ref(chunk)).collect();
        io.write_promptly_at(&file, position, pieces).await.unwrap();
        assert!(io.read_at(&file, position, usize::MAX).await.unwrap() == content);
        position += size as u64;
    }
}

async fn reads_stop_at_the_end_and_gaps_read_as_zeroes(io: Io, folder: PathBuf) {
    let file = io.open(&folder.join("file"), OpenMode::Create).await.unwrap();
    io.write_at(&file, 2, pieces("abcdef")).await.unwrap();
    io.truncate(&file, 5).await.unwrap();
    io.truncate(&file, 6).await.unwrap();

    assert_eq!(io.read_at(&file, 0, 100).await.unwrap(), "\0\0abc\0");
    assert_eq!(io.read_at(&file, 3, 2).await.unwrap(), "bc");
    assert_eq!(io.read_at(&file, 50, 2).await.unwrap(), "");
}

async fn a_removed_file_stays_readable(io: Io, folder: PathBuf) {
    let path = folder.join("file");
    let file = io.open(&path, OpenMode::Create).await.unwrap();
    io.write_at(&file, 0, pieces("kept")).await.unwrap();

    io.remove_file(&path).await.unwrap();

    assert_eq!(io.read_at(&file, 0, 4).await.unwrap(), "kept");
    assert_eq!(io.remove_file(&path).await.unwrap_err().kind(), ErrorKind::NotFound);
}

async fn folders_list_in_order_and_refuse_removal_until_empty(io: Io, folder: PathBuf) {
    let (old, new) = (folder.join("old"), folder.join("new"));
    io.create_dir(&old.join("m")).await.unwrap();
    io.create_dir(&old).await.unwrap();
    for (name, content) in [("z", "1"), ("a", "22"), ("b", "333")] {
        let file = io.open(&old.join(name), OpenMode::Create).await.unwrap();
        io.write_at(&file, 0, pieces(content)).await.unwrap();
    }
    io.rename(&old.join("b"), &old.join("z")).await.unwrap();
    io.rename(&old, &new).await.unwrap();
    io.sync_dir(&folder).await.unwrap();

    let entries = io.list_dir(&new).await.unwrap();
    let entries: Vec<_> = entries.iter().map(|e| (&*e.name, e.is_dir, e.size_bytes)).collect();
    assert_eq!(entries, [("a", false, 2), ("m", true, 0), ("z", false, 3)]);
    assert_eq!(io.list_dir(&old).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(io.create_dir(&new.join("a")).await.unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(io.remove_dir(&new).await.unwrap_err().kind(), ErrorKind::DirectoryNotEmpty);
    io.remove_dir(&new.join("m")).await.unwrap();
    assert_eq!(io.list_dir(&new).await.unwrap().len(), 2);
}

async fn more_writes_and_syncs_than_workers_or_ring_entries_all_finish(io: Io, folder: PathBuf) {
    let file = io.open(&folder.join("file"), OpenMode::Create).await.unwrap();
    let content = pattern(3000);

    let writes = (0..3000).map(|at| io.write_at(&file, at as u64, vec![content.slice(at..=at)]));
    join_all(writes).await.into_iter().for_each(Result::unwrap);
    join_all((0..40).map(|_| io.sync(&file))).await.into_iter().for_each(Result::unwrap);

    assert_eq!(io.read_at(&file, 0, 3000).await.unwrap(), content);
}

async fn a_lock_is_exclusive_until_dropped(io: Io, folder: PathBuf) {
    let path = folder.join(".lock");
    let held = io.lock_file(&path).await.unwrap();

    assert_eq!(io.lock_file(&path).await.unwrap_err().kind(), ErrorKind::WouldBlock);
    drop(held);
    io.lock_file(&path).await.unwrap();
}
