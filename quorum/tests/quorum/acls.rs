use std::{collections::BTreeSet, net::IpAddr};

use corelane_protocol::ErrorCode;
use corelane_quorum::{acl::*, *};
use fastrand::Rng;

use crate::decisions::Controller;

const TYPES: [ResourceType; 2] = [ResourceType::Topic, ResourceType::Group];
const PRINCIPALS: [&str; 5] = ["User:a", "User:ab", "User:b", "Group:a", "User:*"];
const HOSTS: [&str; 2] = ["10.0.0.1", "10.0.0.2"];

fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

/// Few letters, so that names often share a prefix. `é` and `è` share their first byte.
fn any_name(rng: &mut Rng, shortest: usize) -> String {
    (0..rng.usize(shortest..7)).map(|_| pick(rng, &['a', 'b', 'é', 'è', '*'])).collect()
}

fn any_acl(rng: &mut Rng, shortest: usize) -> Acl {
    Acl {
        resource_type: pick(rng, &TYPES),
        pattern_type: pick(rng, PatternType::VALUES),
        name: if shortest == 1 && rng.u8(..20) == 0 { "*".into() } else { any_name(rng, shortest) },
        principal: pick(rng, &PRINCIPALS).into(),
        host: pick(rng, &["*", "*", HOSTS[0], HOSTS[1]]).into(),
        operation: pick(rng, &Operation::VALUES[..10]),
        permission: pick(rng, &[Permission::Allow, Permission::Allow, Permission::Deny]),
    }
}

fn applies(acl: &Acl, name: &str) -> bool {
    match acl.pattern_type {
        PatternType::Literal => acl.name == name || acl.name == "*",
        PatternType::Prefixed => name.starts_with(&acl.name),
    }
}

fn concerns(acl: &Acl, (principal, host): (&str, &str), wanted: Operation) -> bool {
    use Operation::*;
    let stronger: &[_] = match (acl.permission, wanted) {
        (Permission::Allow, Describe) => &[Read, Write, Delete, Alter],
        (Permission::Allow, DescribeConfigs) => &[AlterConfigs],
        _ => &[],
    };
    [principal, "User:*"].contains(&&*acl.principal)
        && [host, "*"].contains(&&*acl.host)
        && ([All, wanted].contains(&acl.operation) || stronger.contains(&acl.operation))
}

fn scan(acls: &[&Acl], who: (&str, &str), wanted: Operation, name: &str) -> Verdict {
    let applying: Vec<_> = acls.iter().filter(|acl| applies(acl, name)).collect();
    let has = |it| applying.iter().any(|acl| acl.permission == it && concerns(acl, who, wanted));
    match (has(Permission::Deny), has(Permission::Allow)) {
        (true, _) => Verdict::Denied,
        (_, true) => Verdict::Allowed,
        _ if applying.is_empty() => Verdict::Unguarded,
        _ => Verdict::NotAllowed,
    }
}

/// Tries a name that fits each pattern and, beyond the pattern, no other.
fn scan_for_writable(acls: &[&Acl], who: (&str, &str)) -> bool {
    acls.iter().filter(|acl| concerns(acl, who, Operation::Write)).any(|acl| {
        let name = match (acl.pattern_type, &*acl.name) {
            (PatternType::Literal, "*") => "z".into(),
            (PatternType::Literal, name) => name.into(),
            (PatternType::Prefixed, name) => format!("{name}z"),
        };
        scan(acls, who, Operation::Write, &name) == Verdict::Allowed
    })
}

fn any_filter(rng: &mut Rng, like: Acl) -> AclFilter {
    let follows_patterns = rng.bool();
    AclFilter {
        resource_type: rng.bool().then_some(like.resource_type),
        pattern_type: (!follows_patterns && rng.bool()).then_some(like.pattern_type),
        name: (rng.u8(..5) > 0).then_some(like.name),
        follows_patterns,
        principal: rng.bool().then_some(like.principal),
        host: rng.bool().then_some(like.host),
        operation: rng.bool().then_some(like.operation),
        permission: rng.bool().then_some(like.permission),
    }
}

fn selects(filter: &AclFilter, acl: &Acl) -> bool {
    fn fits<T: PartialEq>(wanted: &Option<T>, value: &T) -> bool {
        wanted.as_ref().is_none_or(|wanted| wanted == value)
    }
    let name_fits = match &filter.name {
        Some(name) if filter.follows_patterns => applies(acl, name),
        name => fits(name, &acl.name),
    };
    name_fits
        && fits(&filter.resource_type, &acl.resource_type)
        && fits(&filter.pattern_type, &acl.pattern_type)
        && fits(&filter.principal, &acl.principal)
        && fits(&filter.host, &acl.host)
        && fits(&filter.operation, &acl.operation)
        && fits(&filter.permission, &acl.permission)
}

#[test]
fn the_index_answers_as_a_plain_scan_does() {
    let mut outcomes = BTreeSet::new();
    for seed in 0..36 {
        let rng = &mut Rng::with_seed(seed);
        let (mut index, mut plain) = (Acls::default(), Vec::new());
        // The largest fill several nodes of the index's tree.
        let (count, shortest) = ([4, 20, 60, 60, 300, 2000][seed as usize % 6], 1 + seed / 18 * 2);
        for _ in 0..count {
            let acl = any_acl(rng, shortest as usize);
            index.insert(acl.clone());
            if !plain.contains(&acl) {
                plain.push(acl);
            }
            if rng.u8(..4) == 0 {
                index.remove(&plain.swap_remove(rng.usize(..plain.len())));
            }
        }
        plain.sort();
        assert!(index.iter().eq(&plain), "seed {seed}");
        for round in 0..150 {
            let like = rng.choice(&plain).cloned().unwrap_or_else(|| any_acl(rng, 1));
            let name = match rng.u8(..3) {
                0 => any_name(rng, 0),
                1 => like.name.clone(),
                _ => like.name.clone() + &any_name(rng, 1),
            };
            let (kind, wanted) = (pick(rng, &TYPES), pick(rng, &Operation::VALUES[1..10]));
            let who = (pick(rng, &PRINCIPALS[..3]), pick(rng, &HOSTS));
            let peer = (who.0, who.1.parse().unwrap());
            let of_kind: Vec<_> = plain.iter().filter(|acl| acl.resource_type == kind).collect();

            let verdict = index.judge(peer, wanted, kind, &name);
            assert_eq!(verdict, scan(&of_kind, who, wanted, &name), "seed {seed}: {name}");
            outcomes.insert(format!("{verdict:?}"));
            if round < 8 {
                let may_write = index.allow_on_some(peer, Operation::Write, kind);
                assert_eq!(may_write, scan_for_writable(&of_kind, who), "seed {seed}");
                outcomes.insert(may_write.to_string());
            }
            let filter = any_filter(rng, Acl { name, ..like });
            let mut selected: Vec<_> = index.matching(&filter).collect();
            selected.sort();
            let expected = plain.iter().filter(|acl| selects(&filter, acl));
            assert!(expected.eq(selected), "seed {seed}: {filter:?}");
        }
        plain.iter().for_each(|acl| index.remove(acl));
        assert_eq!(index, Acls::default(), "seed {seed}");
    }
    assert_eq!(outcomes.len(), 6, "{outcomes:?}");
}

fn reading(name: &str) -> Acl {
    Acl {
        resource_type: ResourceType::Topic,
        pattern_type: PatternType::Literal,
        name: name.into(),
        principal: "User:a".into(),
        host: "*".into(),
        operation: Operation::Read,
        permission: Permission::Allow,
    }
}

#[test]
fn a_host_matches_in_every_spelling_of_its_address() {
    for (given, peer, expected) in [
        ("0:0:0:0:0:0:0:1", "::1", Verdict::Allowed),
        ("::1", "::1", Verdict::Allowed),
        ("10.0.0.1", "::ffff:10.0.0.1", Verdict::Allowed),
        ("localhost", "127.0.0.1", Verdict::NotAllowed),
    ] {
        let mut acls = Acls::default();
        acls.insert(Acl { host: given.into(), ..reading("t") });
        let who = ("User:a", peer.parse::<IpAddr>().unwrap());
        assert_eq!(acls.judge(who, Operation::Read, ResourceType::Topic, "t"), expected, "{given}");
    }
}

#[test]
fn each_new_acl_is_checked_on_its_own_and_stored_once() {
    let mut controller = Controller::with_brokers(1);
    let asked = vec![
        reading("t"),
        reading(""),
        Acl { principal: "a".into(), ..reading("t") },
        Acl { resource_type: ResourceType::Cluster, ..reading("t") },
        reading("t"),
    ];

    let codes = controller.codes(Request::CreateAcls(asked));

    let (fine, invalid) = (ErrorCode::NONE, ErrorCode::INVALID_REQUEST);
    assert_eq!(codes, [fine, invalid, invalid, invalid, fine]);
    assert!(controller.node.image().acls().iter().eq([&reading("t")]));
}

#[test]
fn a_deletion_that_is_too_large_deletes_nothing() {
    let mut controller = Controller::with_brokers(1);
    let many = (0..MAX_CHANGES_PER_REQUEST).map(|n| reading(&n.to_string()));
    controller.ask(Request::CreateAcls(many.collect()));
    controller.ask(Request::CreateAcls(vec![reading("t")]));
    let named = AclFilter { name: Some("t".into()), ..Default::default() };

    let all = Request::DeleteAcls(vec![AclFilter::default()]);
    assert_eq!(controller.codes(all), [ErrorCode::INVALID_REQUEST]);
    let twice = controller.ask(Request::DeleteAcls(vec![named; 2]));
    assert_eq!(twice, Reply::AclsDeleted(vec![vec![reading("t")]; 2]));
    assert_eq!(controller.node.image().acls().iter().count(), MAX_CHANGES_PER_REQUEST);
}

#[test]
fn a_snapshot_holds_the_acls() {
    let (mut controller, rng) = (Controller::with_brokers(1), &mut Rng::with_seed(1));
    controller.ask(Request::CreateAcls((0..100).map(|_| any_acl(rng, 1)).collect()));
    let denials = AclFilter { permission: Some(Permission::Deny), ..Default::default() };
    controller.ask(Request::DeleteAcls(vec![denials]));
    assert!(controller.node.compact());

    let restored = controller.node.stored().snapshot.image().unwrap();

    assert!(restored.acls().iter().count() > 30);
    assert_eq!(restored.acls(), controller.node.image().acls());
}
