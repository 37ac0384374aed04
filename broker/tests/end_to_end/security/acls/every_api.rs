//! Sends every API that is served without a login, without rights, and with the least that suffice.

use std::collections::BTreeSet;
use std::io;

use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;

use super::rights::*;
use super::{admin_rows, client_rows};
use crate::harness::*;

/// In place of an error code, where a listing leaves out what it was searched for.
pub const HIDDEN: i16 = -100;

type Exchange = Box<dyn Fn(&mut Client) -> io::Result<i16>>;

pub struct Row {
    key: i16,
    version: i16,
    send: Exchange,
    /// In the order in which they are checked.
    needs: Vec<(i8, On)>,
    /// An operation that would do in place of the needed one.
    alternative: Option<i8>,
    allowed: i16,
    denied: Option<i16>,
    tells_of_missing_topics: bool,
    is_open_before_login: bool,
}

/// `code` finds the error code in the reply.
pub fn row<R: Request + 'static>(
    version: i16,
    request: R,
    code: impl Fn(R::Response) -> i16 + 'static,
) -> Row {
    Row {
        key: R::KEY,
        version,
        send: Box::new(move |client| client.try_call(version, &request).map(&code)),
        needs: Vec::new(),
        alternative: None,
        allowed: NONE,
        denied: None,
        tells_of_missing_topics: false,
        is_open_before_login: false,
    }
}

impl Row {
    pub fn needs(mut self, operation: i8, on: &On) -> Self {
        self.needs.push((operation, on.clone()));
        self
    }

    pub fn or(self, operation: i8) -> Self {
        Self { alternative: Some(operation), ..self }
    }

    /// The code with enough rights, for a request that is made to change nothing.
    pub fn gets(self, allowed: i16) -> Self {
        Self { allowed, ..self }
    }

    pub fn denied_as(self, code: i16) -> Self {
        Self { denied: Some(code), ..self }
    }

    /// An id that no topic has is called unknown, since there is no name to check.
    pub fn by_id(self) -> Self {
        Self { tells_of_missing_topics: true, ..self }
    }

    pub fn open_before_login(self) -> Self {
        Self { is_open_before_login: true, ..self }
    }

    /// Every operation on the resource that does not amount to `needed`.
    fn short_of(&self, needed: i8) -> impl Iterator<Item = i8> {
        let implying: &[i8] = match needed {
            DESCRIBE => &[READ, WRITE, DELETE, ALTER],
            DESCRIBE_CONFIGS => &[ALTER_CONFIGS],
            _ => &[],
        };
        (READ..=IDEMPOTENT_WRITE).filter(move |it| {
            *it != needed && !implying.contains(it) && Some(*it) != self.alternative
        })
    }
}

struct Trial<'a> {
    admin: Client,
    user: &'a str,
    connect: &'a dyn Fn() -> Client,
    faults: Vec<String>,
}

impl Trial<'_> {
    fn expect(&mut self, row: &Row, rights: &[(i8, On)], expected: i16) {
        self.admin.set_acls(rights.iter().map(|(operation, on)| allow(self.user, *operation, on)));
        let got = (row.send)(&mut (self.connect)());
        if got.as_ref().ok() != Some(&expected) {
            let (api, version) = (ApiKey::try_from(row.key).unwrap(), row.version);
            self.faults.push(format!("{api:?} v{version}, {rights:?}: {got:?}, not {expected}"));
        }
    }

    /// `twin` is the same row for a topic that does not exist.
    fn run(&mut self, row: &Row, twin: &Row) {
        let denial = |on: &On| row.denied.unwrap_or(on.denial());
        for (place, (needed, on)) in row.needs.iter().enumerate() {
            let mut others = row.needs.clone();
            others.retain(|(_, other)| other != on);
            if place == 0 {
                self.expect(row, &[], denial(on));
            }
            if matches!(on, On::Topic(_)) && !row.tells_of_missing_topics {
                self.expect(row, &others, denial(on));
                self.expect(twin, &others, denial(on));
            }
            others.extend(row.short_of(*needed).map(|operation| (operation, on.clone())));
            self.expect(row, &others, denial(on));
        }
        self.expect(row, &row.needs, row.allowed);
    }

    fn run_all(mut self, rows: &[Row], twins: &[Row]) {
        let served = (self.connect)().call(0, &ApiVersionsRequest::default()).api_keys;
        let mut served: BTreeSet<_> = served.iter().map(|api| api.api_key).collect();
        for (row, twin) in rows.iter().zip(twins).filter(|(row, _)| served.contains(&row.key)) {
            self.run(row, twin);
        }
        served.retain(|key| !against_kafka() && rows.iter().all(|row| row.key != *key));
        self.faults.extend(served.iter().map(|key| format!("API {key} is served but has no row")));
        assert!(self.faults.is_empty(), "{}", self.faults.join("\n"));
    }
}

#[test]
fn every_api_of_a_broker_needs_a_login_and_exactly_kafkas_rights() {
    let mut node = Node::new(Shape::ANY);
    node.with_acls().set("auto.create.topics.enable", false);
    if against_kafka() {
        node.set("super.users", "User:admin;User:ANONYMOUS");
        // Or it dials itself without a login, and cannot verify a transactional write.
        node.set("inter.broker.listener.name", "PLAINTEXT");
    }
    let mut admin = node.start().client();
    let topic = admin.new_topic(2, &[]);
    client_rows::prepare(&mut admin, &topic);
    let rows = |topic: &Topic| {
        let mut rows = client_rows::all(topic);
        rows.extend(admin_rows::all(topic, admin_rows::Listener::Broker));
        rows
    };

    for row in rows(&topic) {
        let got = (row.send)(&mut node.stranger());
        assert!(row.is_open_before_login || got.is_err(), "API {} without a login", row.key);
    }
    let connect = || node.client_as("alice");
    let trial = Trial { admin, user: "alice", connect: &connect, faults: Vec::new() };
    trial.run_all(&rows(&topic), &rows(&Topic::unknown()));
}

#[test]
fn every_api_of_a_controller_needs_exactly_kafkas_rights() {
    on_one_node(|node| {
        let mut admin = node.with_acls().start().client();
        let topic = admin.new_topic(2, &[]);
        let rows = |topic: &Topic| admin_rows::all(topic, admin_rows::Listener::Controller);

        let connect = || Client::try_connect(node.controller_address()).unwrap();
        let trial = Trial { admin, user: "ANONYMOUS", connect: &connect, faults: Vec::new() };
        trial.run_all(&rows(&topic), &rows(&Topic::unknown()));
    });
}
