//! New certificates without a restart.

use std::fs;
use std::os::unix::fs::symlink;

use super::{await_log, is_served};
use crate::harness::settings::{BROKER, SET};
use crate::harness::*;

/// Connections go to the cores in turn, so these reach each of the four.
fn shows_everywhere(node: &Node, identity: &Identity) -> bool {
    (0..4).all(|_| node.client().tls().peer_certificates().unwrap()[0] == identity.der())
}

/// Swaps a link to a folder, as Kubernetes does with a mounted secret.
fn mount(node: &Node, version: &str, store: &str) {
    let dir = node.dir();
    fs::create_dir(dir.join(version)).unwrap();
    fs::write(dir.join(version).join("node.pem"), store).unwrap();
    symlink(version, dir.join("next")).unwrap();
    fs::rename(dir.join("next"), dir.join("current")).unwrap();
}

#[test]
fn a_swapped_folder_is_served_by_every_core_and_a_bad_pair_changes_nothing() {
    on_both_engines(|node| {
        let authority = Authority::new();
        let [first, second, third] = ["first", "second", "third"].map(|it| authority.issue(it));
        mount(node, "1", &first.pem());
        let mut open = node
            .with_tls(&authority)
            .set("ssl.keystore.location", "current/node.pem")
            .start()
            .client();
        assert!(shows_everywhere(node, &first));

        mount(node, "2", &second.pem());
        wait_until("the second certificate is served", || shows_everywhere(node, &second));

        mount(node, "3", &(first.key.serialize_pem() + &third.certificate.pem()));
        await_log(node, "PLAINTEXT keeps its former certificates");
        assert_mentions(&node.log(), &["current/node.pem: its key does not match"]);
        assert!(shows_everywhere(node, &second));

        mount(node, "4", &third.pem());
        wait_until("the third certificate is served", || shows_everywhere(node, &third));
        open.assert_is_served();
    });
}

#[test]
fn the_trust_store_reloads_too_and_a_store_can_be_moved_while_running() {
    on_one_node(|node| {
        let (authority, newcomer) = (Authority::new(), Authority::new());
        let mut client = node.with_tls(&authority).start().client();
        let (guest, moved) = (newcomer.issue("guest"), authority.issue("moved"));
        assert!(!is_served(node, &authority, Some(&guest)));

        replace_file(&node.dir().join("authority.pem"), authority.pem() + &newcomer.pem());
        replace_file(&node.dir().join("moved.pem"), moved.pem());
        let key = "listener.name.plaintext.ssl.keystore.location";
        client.edit((BROKER, &NODE_ID.to_string()), &[(SET, key, "moved.pem")]);

        wait_until("the new authority is trusted", || is_served(node, &authority, Some(&guest)));
        wait_until("the moved store is served", || shows_everywhere(node, &moved));
    });
}
