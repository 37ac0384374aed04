//! SCRAM, and the APIs and tools that manage its users.

use std::fs;
use std::process::Stdio;

use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::describe_user_scram_credentials_request::UserName;
use kafka_protocol::messages::*;

use super::*;

const RESOURCE_NOT_FOUND: i16 = 91;
const DUPLICATE_RESOURCE: i16 = 92;
const UNACCEPTABLE_CREDENTIAL: i16 = 93;

pub fn with_scram(node: &mut Node) -> &mut Node {
    let scram = jaas(SCRAM_256, "");
    node.with_sasl(&[])
        .set("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512")
        .set("listener.name.plaintext.scram-sha-256.sasl.jaas.config", &scram)
        .set("listener.name.plaintext.scram-sha-512.sasl.jaas.config", &scram)
        .set("connection.failed.authentication.delay.ms", 0)
}

pub fn upsertion(user: &str, mechanism: i8, iterations: i32) -> ScramCredentialUpsertion {
    let name = if mechanism == 1 { SCRAM_256 } else { SCRAM_512 };
    let salted = salted_password(name, &password_of(user), b"salt", iterations.max(1) as u32);
    ScramCredentialUpsertion::default()
        .with_name(text(user))
        .with_mechanism(mechanism)
        .with_iterations(iterations)
        .with_salt("salt".into())
        .with_salted_password(salted.into())
}

/// Each user's error code, by name.
pub fn alter(
    client: &mut Client,
    deletions: &[(&str, i8)],
    upsertions: Vec<ScramCredentialUpsertion>,
) -> Vec<(String, i16)> {
    let deletions = deletions.iter().map(|&(user, mechanism)| {
        ScramCredentialDeletion::default().with_name(text(user)).with_mechanism(mechanism)
    });
    let request = AlterUserScramCredentialsRequest::default()
        .with_deletions(deletions.collect())
        .with_upsertions(upsertions);
    let results = client.call(0, &request).results;
    let mut codes: Vec<_> = results.iter().map(|it| (it.user.to_string(), it.error_code)).collect();
    codes.sort();
    codes
}

/// A line for each user: name, error code, and each mechanism with its iterations.
pub fn describe(client: &mut Client, users: Option<&[&str]>) -> Vec<String> {
    let named = |user: &&str| UserName::default().with_name(text(user));
    let users = users.map(|users| users.iter().map(named).collect());
    let reply = client.call(0, &DescribeUserScramCredentialsRequest::default().with_users(users));
    let lines = reply.results.iter().map(|user| {
        let mut infos: Vec<_> =
            user.credential_infos.iter().map(|it| (it.mechanism, it.iterations)).collect();
        infos.sort();
        format!("{} {} {infos:?}", &*user.user, user.error_code)
    });
    let mut lines: Vec<_> = lines.collect();
    lines.sort();
    lines
}

#[test]
fn each_user_of_a_request_gets_its_own_outcome_and_the_changes_outlast_a_kill() {
    on_one_node(|node| {
        let mut admin = with_scram(node).start().client();
        let upsertions = [
            ("", 1, 4096),
            ("ann", 1, 4096),
            ("bob", 2, 4097),
            ("few", 1, 4095),
            ("many", 1, 16_385),
            ("md5", 3, 4096),
            ("twice", 1, 4096),
            ("twice", 2, 4096),
        ];
        let upsertions = upsertions.map(|(user, kind, count)| upsertion(user, kind, count));
        let expected = [
            ("", UNACCEPTABLE_CREDENTIAL),
            ("ann", NONE),
            ("bob", NONE),
            ("few", UNACCEPTABLE_CREDENTIAL),
            ("gone", RESOURCE_NOT_FOUND),
            ("many", UNACCEPTABLE_CREDENTIAL),
            ("md5", UNSUPPORTED_SASL_MECHANISM),
            ("twice", DUPLICATE_RESOURCE),
        ];
        let codes = alter(&mut admin, &[("gone", 1)], upsertions.into());
        assert_eq!(codes, expected.map(|(user, code)| (user.to_owned(), code)));
        assert_eq!(only(alter(&mut admin, &[], vec![upsertion("ann", 2, 5000)])).1, NONE);

        let mut admin = node.kill().start().client();
        let all = ["ann 0 [(1, 4096), (2, 5000)]", "bob 0 [(2, 4097)]"];
        assert_eq!(describe(&mut admin, None), all);
        assert_eq!(describe(&mut admin, Some(&[])), all);
        let named = describe(&mut admin, Some(&["ann", "eve", "bob", "ann"]));
        assert_eq!(named, ["ann 92 []", all[1], "eve 91 []"]);

        let code =
            |mechanism| node.stranger().scram(mechanism, "ann", &password_of("ann")).error_code;
        assert_eq!([code(SCRAM_256), code(SCRAM_512)], [NONE; 2]);
        assert_eq!(only(alter(&mut admin, &[("ann", 1)], Vec::new())).1, NONE);
        assert_eq!([code(SCRAM_256), code(SCRAM_512)], [SASL_AUTHENTICATION_FAILED, NONE]);
    });
}

#[test]
fn only_the_exact_nonce_passes_or_the_clients_own_followed_by_it() {
    on_one_node(|node| {
        format_with_users(node, "--standalone", &["ann"]);
        with_scram(node).start();
        for mechanism in [SCRAM_256, SCRAM_512] {
            let passes = |repeat: &dyn Fn(&str) -> String| {
                let password = password_of("ann");
                node.stranger().scram_with_nonce(mechanism, "ann", &password, repeat).error_code
                    == NONE
            };
            assert!(passes(&|nonce| nonce.to_owned()));
            assert!(passes(&|nonce| format!("{SCRAM_NONCE}{nonce}")));
            assert!(!passes(&|nonce| format!("x{nonce}")));
            assert!(!passes(&|nonce| format!("{nonce}x")));
            assert!(!passes(&|_| SCRAM_NONCE.to_owned()));
            assert!(!passes(&|_| "unrelated".to_owned()));
        }
    });
}

#[test]
fn an_unknown_user_keeps_a_salt_across_restarts_and_fails_like_a_wrong_password() {
    on_one_node(|node| {
        format_with_users(node, "", &["ann"]);
        let salt_and_iterations = |node: &Node, user: &str| {
            let reply = node.stranger().try_log_in(SCRAM_256, &format!("n,,n={user},r=a")).unwrap();
            str::from_utf8(&reply.auth_bytes).unwrap().split_once(',').unwrap().1.to_owned()
        };
        let made_up = salt_and_iterations(with_scram(node).start(), "eve");

        assert_eq!(salt_and_iterations(node.stop().start(), "eve"), made_up);
        assert_eq!(salt_and_iterations(node, "ann").len(), made_up.len());
        let wrong = node.stranger().scram(SCRAM_256, "ann", "wrong");
        assert_eq!(wrong.error_code, SASL_AUTHENTICATION_FAILED);
        assert_eq!(node.stranger().scram(SCRAM_256, "eve", "wrong"), wrong);
    });
}

#[test]
fn format_refuses_a_bad_user_without_showing_the_password_or_writing_anything() {
    on_one_node(|node| {
        let mut command = corelane("format");
        command.args(["--cluster-id", CLUSTER_ID, "--config"]).arg(node.properties_file());
        command.args(["--add-scram", "SCRAM-SHA-256=[name=ann,password=hunter2,iterations=1]"]);
        let mut process = Process::spawn(&[], &command, Stdio::null());

        assert!(!process.wait().success());
        assert_mentions(&process.stderr(), &["--add-scram", "4096"]);
        assert!(!process.stderr().contains("hunter2") && !node.data_dir().exists());
    });
}

#[test]
fn kafka_configs_adds_describes_and_removes_a_user() {
    on_one_node(|node| {
        with_scram(node).start();
        let file = node.dir().join("client.properties");
        let login = jaas("PLAIN", &jaas_user(ADMIN));
        let properties = format!(
            "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config={login}"
        );
        fs::write(&file, properties).unwrap();
        let configs = |arguments: &str| {
            let to = format!(
                "--bootstrap-server {} --command-config {}",
                node.address(),
                file.display()
            );
            let arguments = format!("{to} --entity-type users --entity-name ann {arguments}");
            Hosted::start("kafka.admin.ConfigCommand", &arguments).output()
        };
        let code = || node.stranger().scram(SCRAM_512, "ann", "hunter2").error_code;

        configs("--alter --add-config SCRAM-SHA-512=[iterations=8192,password=hunter2]");
        assert_eq!(code(), NONE);
        assert_mentions(&configs("--describe"), &["'ann'", "SCRAM-SHA-512=iterations=8192"]);
        configs("--alter --delete-config SCRAM-SHA-512");
        assert_eq!(code(), SASL_AUTHENTICATION_FAILED);
    });
}
