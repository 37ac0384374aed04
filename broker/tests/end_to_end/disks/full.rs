//! A node on a real file system that runs out of room.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use kafka_protocol::messages::offset_commit_request::*;
use kafka_protocol::messages::*;

use super::*;

/// A tmpfs in a mount namespace of its own, which lasts as long as the process that made it.
struct Volume {
    path: PathBuf,
    _holder: Process,
}

impl Volume {
    /// Says why, if the machine allows neither a user namespace nor, to root, a mount namespace.
    fn mount(node: &Node, size: &str) -> Result<Self, String> {
        let mount_point = node.dir().join("volume");
        fs::create_dir(&mount_point).unwrap();
        let script =
            format!("mount -t tmpfs -o size={size} tmpfs \"$0\" && echo $$ && exec sleep 3600");
        let mut reasons = String::new();
        for flags in ["-Urm", "-m"] {
            let mut command = Command::new("unshare");
            command.args([flags, "sh", "-c", &script]).arg(&mount_point);
            let mut holder = Process::spawn(&[], &command, Stdio::null());
            wait_until("the mount works or fails", || {
                holder.stdout().ends_with('\n') || holder.exit_status().is_some()
            });
            if let Some(pid) = holder.stdout().strip_suffix('\n') {
                let path =
                    format!("/proc/{pid}/root{}", mount_point.canonicalize().unwrap().display());
                match fs::read_dir(&path) {
                    Ok(_) => return Ok(Self { path: path.into(), _holder: holder }),
                    Err(error) => reasons += &format!("{path}: {error}\n"),
                }
            }
            reasons += &format!("unshare {flags}: {}", holder.stderr());
        }
        Err(reasons)
    }

    /// Takes every byte that is left, as another program might.
    fn crowd_out(&self) {
        let mut file = File::create(self.path.join("filler")).unwrap();
        let error = (0..).find_map(|_| file.write_all(&[0; 1 << 16]).err()).unwrap();
        assert_eq!(error.kind(), io::ErrorKind::StorageFull);
    }
}

fn commit(client: &mut Client, topic: &Topic, offset: i64) {
    let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
    let topic = OffsetCommitRequestTopic::default().with_name(topic.wire_name());
    let request = OffsetCommitRequest::default()
        .with_group_id(GroupId(text("g")))
        .with_topics(vec![topic.with_partitions(vec![partition])]);
    wait_until("a commit works", || {
        client.call(3, &FindCoordinatorRequest::default().with_key(text("g")));
        only(only(client.call(9, &request).topics).partitions).error_code == NONE
    });
}

#[test]
fn a_full_volume_refuses_produces_serves_all_else_and_recovers_when_a_topic_is_deleted() {
    on_one_node(|node| {
        let volume = match Volume::mount(node, "256m") {
            Ok(volume) => volume,
            // Not `eprintln`, which the test runner hides.
            Err(reasons) => {
                let warning = "NOT TESTED: a full disk, as this machine allows no tmpfs mount";
                return writeln!(io::stderr(), "\n{warning}:\n{reasons}").unwrap();
            }
        };
        node.set("log.dirs", volume.path.join("data").display()).with_quick_groups();
        let mut client = node.start().client();
        let [small, bulky] = [(); 2].map(|()| client.new_topic(1, &[]));
        client.append(&small, 0, &Batch::of(["kept"]));

        let megabyte = Batch::filler(1_000_000).encode();
        let mut offer = || client.offer(&bulky, 0, megabyte.clone()).error_code;
        let (stored, refusal) =
            (0..).map(|n| (n, offer())).find(|(_, code)| *code != NONE).unwrap();
        assert_eq!(refusal, KAFKA_STORAGE_ERROR);
        assert!(stored > 200, "only {stored} MB were stored");

        for round in 0..3 {
            commit(&mut client, &small, round);
            let refusal = client.offer(&small, 0, Batch::of(["refused"]).encode());
            assert_eq!(refusal.error_code, KAFKA_STORAGE_ERROR);
            assert_eq!(values(&client.read_all(&small, 0)), ["kept"]);
            assert_eq!(batches(&client.fetch(&bulky, 0, stored - 1))[0].base_offset, stored - 1);
            assert_mentions(&node.log(), &["core.disk.reserve.bytes"]);
            client = if round == 0 { node.stop() } else { node.kill() }.start().client();
        }
        client.delete(&bulky);
        wait_until("produces work again", || {
            client.offer(&small, 0, Batch::of(["again"]).encode()).error_code == NONE
        });

        wait_until("the reserve is held again", || {
            let ballast = fs::metadata(volume.path.join("data/corelane.reserve"));
            ballast.is_ok_and(|file| std::os::unix::fs::MetadataExt::blocks(&file) * 512 >= 8 << 20)
        });
        node.kill();
        volume.crowd_out();
        let mut client = node.start().client();
        assert_eq!(values(&client.read_all(&small, 0)), ["kept", "again"]);
        commit(&mut client, &small, 2);
        fs::remove_file(volume.path.join("filler")).unwrap();
        wait_until("produces work again", || {
            client.offer(&small, 0, Batch::of(["last"]).encode()).error_code == NONE
        });
        node.stop();
    });
}
