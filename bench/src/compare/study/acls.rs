//! Gives a cluster many ACLs, of which the generator needs one.

use anyhow::{Result, ensure};
use corelane_protocol::messages::create_acls::{AclCreation, CreateAclsRequest};

use crate::cluster::Cluster;
use crate::measure::Subject;

pub const AUTHORIZER: [(&str, &str); 2] = [
    ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
    // Lets the node in, and the first ACLs. The generator's topics have ACLs, so it is checked.
    ("allow.everyone.if.no.acl.found", "true"),
];

const TOPIC: i8 = 2;
const LITERAL: i8 = 3;
const PREFIXED: i8 = 4;
const ALL_OPERATIONS: i8 = 2;
const DENY: i8 = 2;
const ALLOW: i8 = 3;

/// A tenth are other users' rules for the generator's own topics; the rest are for similar names.
pub fn create(subject: &Subject, count: usize) -> Result<()> {
    let acl = |nth: usize| {
        let (name, resource_pattern_type) = match nth % 10 {
            0 => ("bench-".to_owned(), PREFIXED),
            1..5 => (format!("bench-team{nth}"), PREFIXED),
            _ => (format!("bench-topic{nth}"), LITERAL),
        };
        let user = if nth == 0 { "ANONYMOUS".to_owned() } else { format!("user{nth}") };
        AclCreation {
            resource_type: TOPIC,
            resource_name: name.into(),
            resource_pattern_type,
            principal: format!("User:{user}").into(),
            host: "*".into(),
            operation: ALL_OPERATIONS,
            permission_type: if nth % 7 == 1 { DENY } else { ALLOW },
        }
    };
    let mut cluster = Cluster::new(&subject.bootstrap);
    for creations in (0..count).map(acl).collect::<Vec<_>>().chunks(1000) {
        let request = CreateAclsRequest { creations: creations.to_vec() };
        for result in cluster.ask_any(1..=3, &request)?.results {
            ensure!(result.error_code.is_ok(), "cannot create an ACL: {}", result.error_code);
        }
    }
    Ok(())
}
