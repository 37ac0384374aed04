//! Who may read and change settings.

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::{DescribeConfigsRequest, ListConfigResourcesRequest};

use super::*;
use crate::harness::settings::*;

#[test]
fn each_resource_is_guarded_by_the_acls_of_its_topic_its_group_or_the_cluster() {
    on_one_node(|node| {
        node.set("authorizer.class.name", AUTHORIZER).set("allow.everyone.if.no.acl.found", true);
        let mut client = node.start().client();
        client.create(&Topic::named("orders"), 1, &[]);
        let resources =
            [(TOPIC, "orders"), (GROUP, "billing"), ALL_BROKERS, (BROKER, "7"), (LOGGERS, "7")];
        // A resource's first ACL shuts out everyone whom it does not name.
        for (kind, name, expected) in [
            (2, "orders", [29, NONE, NONE, NONE, NONE]),
            (3, "billing", [29, 30, NONE, NONE, NONE]),
            (4, "kafka-cluster", [29, 30, 31, 31, 31]),
        ] {
            let_alice_read(&mut client, kind, name);

            assert_eq!(resources.map(|resource| client.try_edit(resource, &[]).0), expected);
            let described = resources.map(|(kind, name)| {
                let resource = DescribeConfigsResource::default().with_resource_type(kind);
                let resources = vec![resource.with_resource_name(text(name))];
                let request = DescribeConfigsRequest::default().with_resources(resources);
                only(client.call(4, &request).results).error_code
            });
            assert_eq!(described, expected);
            let listed = client.call(1, &ListConfigResourcesRequest::default());
            assert_eq!(listed.error_code, expected[2]);
        }
    });
}
