//! `corelane group`.

use std::collections::{BTreeMap, BTreeSet};

use corelane_protocol::{
    ErrorCode, Str,
    messages::{
        consumer_group_describe::ConsumerGroupDescribeRequest,
        describe_groups::DescribeGroupsRequest, list_groups::ListGroupsRequest,
    },
    records::{Prefixed, consumer_protocol::ConsumerProtocolAssignment},
};

use super::output::{Fields, fields, print, print_table};
use crate::cli::client::{Client, ClientOptions, Failure, LATEST, check};

#[derive(Debug, clap::Subcommand)]
pub(in crate::cli) enum Action {
    /// List the groups
    List,
    /// Show a group's members, offsets and lag
    Describe { group: String },
}

struct Group {
    protocol: &'static str,
    state: Str,
    members: Vec<Member>,
}

struct Member {
    id: Str,
    client_id: Str,
    host: Str,
    partitions: Vec<(Str, Vec<i32>)>,
}

pub(super) fn run(action: Action, options: &ClientOptions) -> Result<(), Failure> {
    let mut client = options.client()?;
    Ok(match action {
        Action::List => print_table(&client.retrying(list)?, options.json),
        Action::Describe { group } => {
            print(&client.retrying(|client| describe(client, &group))?, options.json)
        }
    }?)
}

fn list(client: &mut Client) -> Result<Vec<Fields>, Failure> {
    let mut groups = BTreeMap::new();
    for broker in client.metadata(Some(&[]))?.brokers {
        let reply = client.ask(broker.node_id, &ListGroupsRequest::default())?;
        check(
            reply.error_code,
            None,
            format_args!("broker {} cannot list groups", broker.node_id),
        )?;
        groups.extend(reply.groups.into_iter().map(|group| (group.group_id.clone(), group)));
    }
    let rows = groups.values().map(|group| {
        fields!(
            "group" => &*group.group_id,
            "protocol" => group.group_type.to_lowercase(),
            "state" => &*group.group_state,
        )
    });
    Ok(rows.collect())
}

fn describe(client: &mut Client, name: &str) -> Result<Fields, Failure> {
    let coordinator = client.coordinator(name)?;
    let group = match consumer_group(client, coordinator, name)? {
        Some(group) => group,
        None => classic_group(client, coordinator, name)?,
    };
    let committed = client.committed(name)?;
    let mut owners = BTreeMap::new();
    for member in &group.members {
        for (topic, indexes) in &member.partitions {
            owners.extend(indexes.iter().map(|index| ((topic.to_string(), *index), &*member.id)));
        }
    }
    let partitions: BTreeSet<_> = committed.keys().chain(owners.keys()).collect();
    let mut ends = BTreeMap::new();
    let mut total_lag = 0;
    let mut rows = Vec::new();
    for key @ (topic, index) in partitions {
        let ends = ends.entry(topic).or_insert_with(|| {
            client.topic(topic).map(|it| client.available_offsets(&it, LATEST)).unwrap_or_default()
        });
        let (at, end) = (committed.get(key), ends.get(index));
        let lag = at.zip(end).map(|(at, end)| end.saturating_sub(*at).max(0));
        total_lag += lag.unwrap_or(0);
        rows.push(fields!(
            "topic" => topic,
            "partition" => index,
            "committed" => at,
            "end_offset" => end,
            "lag" => lag,
            "member" => owners.get(key),
        ));
    }
    let members = group.members.iter().map(|member| {
        fields!("member" => &*member.id, "client_id" => &*member.client_id, "host" => &*member.host)
    });
    let head = fields!(
        "group" => name,
        "protocol" => group.protocol,
        "state" => &*group.state,
        "coordinator" => coordinator,
        "lag" => total_lag,
    );
    Ok(head.with_table("members", members.collect()).with_table("partitions", rows))
}

/// None if the group does not use the consumer protocol.
fn consumer_group(
    client: &mut Client,
    coordinator: i32,
    name: &str,
) -> Result<Option<Group>, Failure> {
    let request =
        ConsumerGroupDescribeRequest { group_ids: vec![name.into()], ..Default::default() };
    let group = client.ask(coordinator, &request)?.groups.pop().unwrap_or_default();
    if [ErrorCode::GROUP_ID_NOT_FOUND, ErrorCode::UNSUPPORTED_VERSION].contains(&group.error_code) {
        return Ok(None);
    }
    check(group.error_code, group.error_message, format_args!("cannot describe group {name}"))?;
    let members = group.members.into_iter().map(|member| Member {
        id: member.member_id,
        client_id: member.client_id,
        host: member.client_host,
        partitions: (member.assignment.topic_partitions.into_iter())
            .map(|topic| (topic.topic_name, topic.partitions))
            .collect(),
    });
    Ok(Some(Group { protocol: "consumer", state: group.group_state, members: members.collect() }))
}

fn classic_group(client: &mut Client, coordinator: i32, name: &str) -> Result<Group, Failure> {
    let request = DescribeGroupsRequest { groups: vec![name.into()], ..Default::default() };
    let group = client.ask(coordinator, &request)?.groups.pop().unwrap_or_default();
    check(group.error_code, group.error_message, format_args!("cannot describe group {name}"))?;
    let is_of_consumers = group.protocol_type == "consumer";
    let members = group.members.into_iter().map(|member| {
        let assignment = ConsumerProtocolAssignment::decode(&member.member_assignment);
        let topics =
            assignment.ok().filter(|_| is_of_consumers).unwrap_or_default().assigned_partitions;
        Member {
            id: member.member_id,
            client_id: member.client_id,
            host: member.client_host,
            partitions: topics.into_iter().map(|it| (it.topic, it.partitions)).collect(),
        }
    });
    Ok(Group { protocol: "classic", state: group.group_state, members: members.collect() })
}
