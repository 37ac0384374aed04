//! `corelane log verify`.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::complaint;
use crate::harness::*;

fn verify(dir: &Path) -> Command {
    let mut command = corelane("log");
    command.arg("verify").arg(dir);
    command
}

/// Returns what `look` sees while the file is changed.
fn with_changed<T>(file: &Path, change: impl FnOnce(&mut Vec<u8>), look: impl FnOnce() -> T) -> T {
    let whole = fs::read(file).unwrap();
    let mut changed = whole.clone();
    change(&mut changed);
    fs::write(file, changed).unwrap();
    let seen = look();
    fs::write(file, whole).unwrap();
    seen
}

#[test]
fn each_kind_of_damage_is_named_with_its_file_and_nothing_is_changed() {
    on_one_node(|node| {
        let mut client = node.start().client();
        let topic = client.new_topic(1, &[("segment.bytes", "1048576")]);
        (0..9).for_each(|_| _ = client.append(&topic, 0, &Batch::filler(300_000)));
        let dir = node.data_dir();
        assert_mentions(&complaint(&verify(&dir)), &["a node is using"]);
        node.stop();
        let (segments, before) = (node.segment_files(&topic, "log"), snapshot(&dir));
        let (partition, name) = (segments[1].parent().unwrap(), segments[1].to_str().unwrap());
        let (passes, fails) = (|| run(&verify(&dir), "").stdout, || complaint(&verify(&dir)));

        assert!(passes().starts_with("read 9 records"));
        assert!(run(&verify(partition), "").stdout.starts_with("read 9 records"));

        let flipped = with_changed(&segments[1], |bytes| bytes[400_000] ^= 1, fails);
        assert_mentions(&flipped, &[name, "wrong checksum", "offset 4"]);
        assert_mentions(
            &with_changed(&segments[1], |bytes| bytes[7] ^= 0x40, fails),
            &[name, "offset 67"],
        );
        assert_mentions(&with_changed(&segments[1], Vec::clear, fails), &[name, "ends at byte 0"]);
        for file in ["corelane.partition", "corelane.checkpoint", "../corelane-metadata/raft.log"] {
            let printed = with_changed(&partition.join(file), |bytes| bytes[20] ^= 1, fails);
            assert_mentions(&printed, &["damaged: ", file.trim_start_matches("..")]);
        }
        let torn = with_changed(&segments[2], |bytes| bytes.extend([1; 99]), passes);
        assert_mentions(&torn, &["repaired at the next start", "never synced"]);
        let index = with_changed(&segments[1].with_extension("index"), Vec::clear, passes);
        assert_mentions(&index, &[".index", "rebuilt"]);
        assert!(snapshot(&dir) == before);

        fs::remove_file(&segments[1]).unwrap();
        assert_mentions(&fails(), &[name, "missing"]);
        assert_mentions(&complaint(&verify(node.dir())), &["holds no data"]);
    });
}
