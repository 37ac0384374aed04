//! The bytes of the records for settings, ACLs, quotas and SCRAM users.

use corelane_protocol::{BrokerId, Uuid};
use corelane_quorum::{Record, seal, unseal};
use corelane_quorum::{acl::*, client_quota::*, record::Settings, scram::*, settings::Owner};

/// Data folders hold these bytes. If this stops matching, the code is wrong, not the fixture.
const VERSION_1: &str = include_str!("rules-version-1.hex");

fn records() -> Vec<Record> {
    let settings =
        |owner| Record::Settings(Settings { owner, configs: [("a".into(), "b".into())].into() });
    let acl = |resource_type, operation| Acl {
        resource_type,
        pattern_type: PatternType::Prefixed,
        name: "orders".into(),
        principal: "User:ann".into(),
        host: "*".into(),
        operation,
        permission: Permission::Deny,
    };
    let entity =
        Entity { user: Part::Named("ann".into()), client_id: Part::Default, ip: Part::Absent };
    let rates = [
        (Measure::ProducedBytes, Some(Rate::new(1.0))),
        (Measure::FetchedBytes, Some(Rate::new(2.0))),
        (Measure::RequestTime, Some(Rate::new(0.5))),
        (Measure::NewConnections, None),
    ];
    let credential = ScramCredential {
        iterations: 4096,
        salt: vec![1],
        stored_key: vec![2],
        server_key: vec![3],
    };
    let user =
        ScramChange { user: "ann".into(), hash: ScramHash::Sha512, credential: Some(credential) };
    let decoy_key = DecoyKey(Uuid([4; 16]));
    let mut records = vec![
        Record::ClientQuota(QuotaChange { entity, rates: rates.into() }),
        Record::ScramChange(user.clone()),
        Record::ScramReset(ScramReset { credentials: vec![user], decoy_key, is_provisional: true }),
        Record::AclAdded(acl(ResourceType::Topic, Operation::Write)),
        Record::AclRemoved(acl(ResourceType::TransactionalId, Operation::IdempotentWrite)),
    ];
    records.extend(
        [Owner::AllBrokers, Owner::Broker(BrokerId(1)), Owner::Group("g".into())].map(settings),
    );
    records
}

#[test]
fn their_bytes_in_format_version_1_do_not_change() {
    let written = seal(&records());
    let digits: String = written.iter().map(|byte| format!("{byte:02x}")).collect();

    assert_eq!(digits, VERSION_1.split_whitespace().collect::<String>());
    assert_eq!(unseal(&written), Ok(records()));
}
