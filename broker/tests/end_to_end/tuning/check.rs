//! `corelane check`.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use crate::harness::*;

/// Whether it passes, and its report.
fn check(node: &Node, wrapper: &[&str], overrides: &[&str]) -> (bool, String) {
    let mut command = corelane("check");
    command.current_dir(node.dir()).arg(node.properties_file());
    command.args(overrides.iter().map(|it| format!("--override={it}")));
    let wrapper: Vec<_> = wrapper.iter().map(|word| word.to_string()).collect();
    let mut process = Process::spawn(&wrapper, &command, Stdio::null());
    (process.wait().success(), process.stdout())
}

#[test]
fn sound_settings_pass_with_their_layout_shown_and_nothing_written() {
    on_one_node(|node| {
        let settings =
            ["core.count=2", "core.1.spin.us=75", "core.1.topics=pay.*", "num.partition=3"];
        let (passes, report) = check(node, &[], &settings);

        assert!(passes, "{report}");
        let row = |name| only(report.lines().filter(|line| line.trim_start().starts_with(name)));
        assert_mentions(row("core-0"), &["64 MiB", " 0 us"]);
        assert_mentions(row("core-1"), &["75 us", "pay.*"]);
        assert_mentions(&report, &["did you mean num.partitions?", "Linux", "open files", "clock"]);
        assert_mentions(&report, &[&format!("{} has", node.data_dir().display())]);
        assert!(!node.data_dir().exists());
    });
}

#[test]
fn what_would_stop_a_start_fails_the_check_by_name() {
    on_one_node(|node| {
        let under_a_file = format!("log.dirs={}/data", node.properties_file().display());
        for (setting, said) in [
            ("core.0.spin.us=soon", "core.0.spin.us is \"soon\""),
            ("core.0.cpu=8000", "core.0.cpu names CPU 8000"),
            (under_a_file.as_str(), "server.properties is a file"),
        ] {
            let (passes, report) = check(node, &[], &[setting]);
            assert!(!passes, "{report}");
            assert_mentions(&report, &[said, "Errors: 1.", "Linux"]);
        }
    });
}

#[test]
fn a_key_store_that_cannot_be_read_fails_the_check() {
    on_one_node(|node| {
        let settings = [
            "listener.security.protocol.map=PLAINTEXT:SSL,CONTROLLER:PLAINTEXT",
            "ssl.keystore.type=PEM",
            "ssl.keystore.location=missing.pem",
        ];
        let (passes, report) = check(node, &[], &settings);
        assert!(!passes && report.contains("missing.pem"), "{report}");
    });
}

#[test]
fn tight_limits_and_a_forbidden_io_uring_are_found_with_their_fixes() {
    on_one_node(|node| {
        let limits = ["prlimit", "--nofile=1024:1024", "--memlock=4096:4096"];
        let (passes, report) = check(node, &limits, &[]);
        assert!(passes, "{report}");
        assert_mentions(&report, &["limited to 1024", "LimitNOFILE", "4 KiB", "LimitMEMLOCK"]);

        let forbid = ["strace", "-fqq", "-o/dev/null", "-einject=io_uring_setup:error=EPERM"];
        let (passes, report) = check(node, &forbid, &["io.engine=uring"]);
        assert!(!passes, "{report}");
        assert_mentions(&report, &["io.engine=uring cannot work", "seccomp"]);
    });
}

#[test]
fn every_key_of_the_ready_profiles_takes_effect() {
    for name in ["throughput", "latency"] {
        on_one_node(|node| {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy/config");
            let profile = fs::read_to_string(folder.join(format!("{name}.properties"))).unwrap();
            let base = fs::read_to_string(node.properties_file()).unwrap();
            fs::write(node.properties_file(), base + &profile).unwrap();

            let (passes, report) = check(node, &[], &[]);
            assert!(passes && !report.contains("is ignored"), "{report}");
        });
    }
}
