# Every reply that differs from Kafka's. `docs/parity.md` explains the patterns.

# What Corelane lacks.

- case: ApiVersions
  kafka: Lists share groups, delegation tokens and UpdateFeatures
  corelane: Leaves them out
  reason: They are [not supported](#not-supported)
  seen:
    - '* ApiVersions@* api_keys[38]: * / absent'
    - '* ApiVersions@* api_keys[39]: * / absent'
    - '* ApiVersions@* api_keys[40]: * / absent'
    - '* ApiVersions@* api_keys[41]: * / absent'
    - '* ApiVersions@* api_keys[57]: * / absent'
    - '* ApiVersions@* api_keys[76]: * / absent'
    - '* ApiVersions@* api_keys[77]: * / absent'
    - '* ApiVersions@* api_keys[78]: * / absent'
    - '* ApiVersions@* api_keys[79]: * / absent'
    - '* ApiVersions@* api_keys[83]: * / absent'
    - '* ApiVersions@* api_keys[84]: * / absent'
    - '* ApiVersions@* api_keys[85]: * / absent'
    - '* ApiVersions@* api_keys[86]: * / absent'
    - '* ApiVersions@* api_keys[87]: * / absent'
    - '* ApiVersions@* api_keys[90]: * / absent'
    - '* ApiVersions@* api_keys[91]: * / absent'
    - '* ApiVersions@* api_keys[92]: * / absent'
    - '* ApiVersions@4 supported_features[share.version]: * / absent'
- case: The supported levels of a feature
  kafka: A range; those that start at 0 are hidden from version 3
  corelane: One level each
  reason: No other level can be chosen
  seen:
    - '* ApiVersions@* supported_features[*].min_version: *'
    - '* ApiVersions@3 supported_features[*]: absent / *'
- case: A controller listener
  kafka: Also serves the APIs for settings, topics and quotas, and those between nodes
  corelane: Does not list them, and closes the connection
  reason: A broker checks settings against its own file, and nodes have a protocol of their own
  seen:
    - 'controller-listener controller> ApiVersions@0 api_keys[*]: * / absent'
    - 'controller-listener controller> DescribeConfigs@4 reply: * / closed'
- case: Settings for client metrics, and the quota `controller_mutation_rate`
  kafka: Stores them
  corelane: '`INVALID_REQUEST`'
  reason: They would have no effect
  seen:
    - 'client-metrics main> * / INVALID_REQUEST'
    - 'client-metrics main> DescribeConfigs@4 * / absent'
    - 'mutation-quota main> *.error_code: NONE / INVALID_REQUEST'

# Settings.

- case: The settings of a broker or group
  kafka: Lists all of its own. Most for TLS, SASL and listeners can change while running; class names have a type
  corelane: Lists those that it reads, with its own defaults; marks what needs a restart as read-only
  reason: The reply describes [what is in effect](settings.md)
  seen:
    - 'every-setting-of-a-broker main> *} / absent'
    - 'every-setting-of-a-broker main> *: absent / {*'
    - 'every-setting-of-a-broker main> *.config_type: *'
    - 'every-setting-of-a-broker main> *configs[broker.id].*'
    - 'every-setting-of-a-broker main> *configs[controller.quorum.voters].value: "" / null'
    - 'every-setting-of-a-broker main> *configs[group.coordinator.rebalance.protocols].*value: *'
    - 'every-setting-of-a-broker main> *configs[log.dir].*value: *'
    - 'every-setting-of-a-broker main> *configs[metadata.log.dir].value: null / <folder>'
    - 'every-setting-of-a-broker main> *.class].value: org.apache.kafka.* / null'
    - 'every-setting-of-a-broker main> *configs[sasl.login.*.timeout.ms].value: null / 10000'
    - 'every-setting-of-a-broker main> *configs[sasl.server.max.receive.size].*value: 524288 / 65536'
    - 'every-setting-of-a-broker main> *configs[socket.*.buffer.bytes].value: 102400 / null'
    - 'every-setting-of-a-broker main> *configs[ssl.allow.*.changes].*value: false / true'
    - 'every-setting-of-a-broker main> *configs[ssl.cipher.suites].value: "" / null'
    - '* DescribeConfigs@* results[1 4].configs[*].read_only: false / true'
    - '* DescribeConfigs@* results[1 4].configs[node.id].synonyms[1]: absent / *'
    - '* DescribeConfigs@* results[~g 32].configs[share.*]: * / absent'
    - '* DescribeConfigs@* results[~g 32].configs[streams.*]: * / absent'
- case: '`min.insync.replicas` for all brokers'
  kafka: Is stored when the cluster is founded, and removing it is `INVALID_CONFIG`
  corelane: Is stored only if someone sets it, and can be removed
  reason: The controller then goes by its own file, so an edit of that file takes effect
  seen:
    - '*.configs[min.insync.replicas].*source: 3 / 5'
    - '*.configs[min.insync.replicas].synonyms[*]: {name: min.insync.replicas, source: 5, value: 1} / absent'
    - '* results["" 4].configs[min.insync.replicas]: * / absent'
    - '* responses["" 4].error_code: INVALID_CONFIG / NONE'
- case: Setting an unknown key on a broker
  kafka: Stores it
  corelane: '`INVALID_REQUEST`'
  reason: There are no plug-ins that could read it
  seen: ['change-settings-of-brokers main> * responses[1 4].error_code: NONE / INVALID_REQUEST']

# Security.

- case: A request that is both invalid and denied
  kafka: Reports bad broker settings, `__cluster_metadata` as a new topic, and some bad batches first; an unknown isolation level last
  corelane: The other way round
  reason: A user without rights learns nothing of the broker's file, and costs no parsing
  seen:
    - '* nobody> *AlterConfigs@* responses[* 4].error_code: INVALID_* / CLUSTER_AUTHORIZATION_FAILED'
    - '* nobody> CreateTopics@* topics[__cluster_metadata].error_code: INVALID_REQUEST / TOPIC_AUTHORIZATION_FAILED'
    - 'produce-bad-batches nobody> *.error_code: CORRUPT_MESSAGE / TOPIC_AUTHORIZATION_FAILED'
    - 'produce-* nobody> *.error_code: TRANSACTIONAL_ID_AUTHORIZATION_FAILED / TOPIC_AUTHORIZATION_FAILED'
    - 'fetch nobody> Fetch@* / UNKNOWN_SERVER_ERROR'
    - 'fetch nobody> Fetch@* responses[*]: *TOPIC_AUTHORIZATION_FAILED* / absent'
- case: A denied DescribeUserScramCredentials
  kafka: Gives one result without a user's name, and never replies to a request for all users
  corelane: Gives a result for each named user
  reason: The reply's own error code is the same, and no client is left waiting
  seen: ['scram-users nobody> DescribeUserScramCredentials@0 results[*', 'scram-users nobody> * reply: no reply / *']
- case: An unknown or wildcard code in an ACL, or an unknown one in a filter
  kafka: Hangs up, gives `UNKNOWN_SERVER_ERROR`, or matches nothing
  corelane: '`INVALID_REQUEST` for that item'
  reason: The client is told the cause
  seen:
    - '* *Acls@* reply: closed / *error_code: INVALID_REQUEST*'
    - '* nobody> *Acls@* reply: closed / *error_code: CLUSTER_AUTHORIZATION_FAILED*'
    - '* CreateAcls@* results[0].error_code: UNKNOWN_SERVER_ERROR / INVALID_REQUEST'
    - 'unknown-codes-in-acls main> *error_code: NONE / INVALID_REQUEST'
- case: A request out of turn before the login
  kafka: Hangs up on a second ApiVersions and on SaslAuthenticate; answers others in a login with `ILLEGAL_SASL_STATE`
  corelane: Answers the first two, and hangs up on the others
  reason: Only the login's own messages are parsed for a stranger, who has a deadline in any case
  seen:
    - 'api-versions stranger> ApiVersions@* reply: closed / *'
    - 'logins stranger6> SaslAuthenticate@* reply: closed / *ILLEGAL_SASL_STATE*'
    - '* stranger*> Metadata@13 reply: *ILLEGAL_SASL_STATE* / closed'
- case: An unknown SCRAM user
  kafka: Is refused at the first message
  corelane: Is refused at the last
  reason: A stranger cannot find out which users exist
  seen: ['unknown-scram-user stranger> SaslAuthenticate@2 *']
- case: A SCRAM credential with an empty salt
  kafka: Stores it
  corelane: '`UNACCEPTABLE_CREDENTIAL`'
  reason: Its password could be looked up in a table
  seen: ['scram-users main> * results[~h].error_code: NONE / UNACCEPTABLE_CREDENTIAL']

# Records.

- case: A producer's first batch on a partition that never held a record
  kafka: Takes any sequence
  corelane: Takes only sequence 0; others get `OUT_OF_ORDER_SEQUENCE_NUMBER`
  reason: Otherwise a retry can reorder or lose records
  seen: ['first-sequence main> Produce@13 *']
- case: Records with wrong offset deltas, and a partition twice in one produce
  kafka: Stores an uncompressed batch as sent and fails on a compressed one; drops the first of the two batches
  corelane: Renumbers the records; stores and answers both batches
  reason: Readers get gapless offsets, and no batch vanishes without a word
  seen: ['produce-odd-batches *']
- case: A transactional batch without a producer id, in Produce 12 and later
  kafka: Stores it
  corelane: '`INVALID_PRODUCER_ID_MAPPING`'
  reason: No marker could ever end its transaction
  seen:
    - 'produce-in-transactions main> Produce@* *.error_code: NONE / INVALID_PRODUCER_ID_MAPPING'
    - 'produce-in-transactions main> Produce@* *.base_offset: 0 / -1'
    - 'produce-in-transactions main> Produce@* *.base_offset: 1 / 0'
    - 'produce-in-transactions main> Produce@* *.base_offset: 2 / 1'
    - 'produce-in-transactions main> DescribeProducers@0 *.current_txn_start_offset: 1 / 0'
- case: A malformed transactional batch
  kafka: Asks the coordinator first, which may refuse the producer or add the partition
  corelane: Refuses the batch, and leaves the transaction as it is
  reason: Batches are checked on arrival, while they are in the core's cache
  seen:
    - 'bad-batch-in-a-transaction main> Produce@12 *.error_code: INVALID_PRODUCER_EPOCH / INVALID_RECORD'
    - 'bad-batch-in-a-transaction main> DescribeTransactions@0 *'
- case: The reply to a batch with bad records
  kafka: Has the log start offset, and names every bad record
  corelane: Has -1 there, and names the first 16
  reason: The batch never reaches the partition's core, and the reply stays small
  seen:
    - '* Produce@* *.log_start_offset: * / -1'
    - 'produce-under-settings main> *.record_errors[*]: * / absent'
- case: A fetch session on another connection
  kafka: Goes on
  corelane: '`FETCH_SESSION_ID_NOT_FOUND`, on which clients open a new one'
  reason: A session that belongs to its connection needs no lock
  seen: ['session-on-another-connection other> *']
- case: A `read_committed` fetch with too little room for a partition's next batch
  kafka: Gives null as its aborted transactions
  corelane: Gives an empty list, as for any other partition without records
  reason: Clients read the list only along with records
  seen: ['* Fetch@* *.aborted_transactions: null / []']
- case: A fetch that claims to come from a replica
  kafka: Serves a real one; names the leader to any other, without its address
  corelane: Always `NOT_LEADER_OR_FOLLOWER`, with the address
  reason: Leaders push to their followers
  seen: ['fetch main> Fetch@* node_endpoints[1]: absent / *']
- case: The offset of the largest timestamp, once that record is deleted
  kafka: Names the deleted record
  corelane: Names none
  reason: A fetch at that offset would fail
  seen: ['delete-records main> ListOffsets@10 * / -1']
- case: A negative byte limit in a fetch, a null topic name in Metadata, an unknown operation on a setting
  kafka: '`UNKNOWN_SERVER_ERROR`'
  corelane: Reads the first as 0; `INVALID_REQUEST` for the others
  reason: Kafka's code comes from an uncaught exception, and names no cause
  seen:
    - 'fetch-with-a-negative-limit main> *'
    - 'metadata-by-id *error_code: UNKNOWN_SERVER_ERROR / INVALID_REQUEST'
    - 'change-settings main> *.error_code: UNKNOWN_SERVER_ERROR / INVALID_REQUEST'

# Groups and transactions.

- case: A member that waits for others to release its partitions
  kafka: Heartbeats every 5 s
  corelane: Is told to every 500 ms
  reason: It gets them sooner
  seen: ['* ConsumerGroupHeartbeat@* heartbeat_interval_ms: 5000 / 500']
- case: A heartbeat with the member's previous epoch
  kafka: Gives the new epoch alone
  corelane: Repeats the assignment too
  reason: The member has missed the reply that had it
  seen: ['reconciling main> ConsumerGroupHeartbeat@* assignment: null / *']
- case: A commit with an earlier member epoch
  kafka: '`STALE_MEMBER_EPOCH`'
  corelane: Accepts it if the member has held those partitions since that epoch
  reason: A heartbeat may overtake a commit (KIP-1251)
  lasts: true
  seen: ['* *OffsetCommit@* *.error_code: STALE_MEMBER_EPOCH / NONE']
- case: A first JoinGroup that is refused for its protocols
  kafka: Leaves an empty group behind
  corelane: Leaves none
  reason: Refused requests do not use up the room for groups
  seen: ['bad-joins main> DescribeGroups@6 *']
- case: InitProducerId with a stale epoch, while a transaction is open
  kafka: Is refused, but aborts the transaction
  corelane: Is refused
  reason: A fenced producer cannot harm its successor
  seen: ['stale-init-in-an-open-transaction main> DescribeTransactions@0 *']
- case: Adding partitions to an internal topic
  kafka: Allows it
  corelane: '`INVALID_TOPIC_EXCEPTION`'
  reason: Keys would hash away from their records
  seen: ['* CreatePartitions@* results[__consumer_offsets].error_code: NONE / INVALID_TOPIC_EXCEPTION']

# The shape of a reply.

- case: A request that names a group, topic, partition or quota twice
  kafka: Answers once or twice, depending on the API
  corelane: Answers once, but for ListOffsets, DeleteTopics and AlterClientQuotas, which answer each mention
  reason: A small request cannot ask for a large reply
  seen:
    - 'groups-named-twice *} / absent'
    - 'idempotence * DescribeProducers@0 topics[~t].partitions[0]: * / absent'
    - 'add-partitions * AddPartitionsToTxn@* *results_by_partition[1]: * / absent'
    - 'list-offsets * ListOffsets@* topics[~t].partitions[0]: absent / *'
    - 'quotas main> AlterClientQuotas@* entries[[{entity_name: ~a, *: absent / *'
    - 'delete-topics-by-id main> DeleteTopics@6 responses[<topic 0>]: absent / *'
    - 'delete-topics-by-id main> DeleteTopics@6 responses[~t].topic_id: * / 00000000000000000000000000000000'
- case: A topic without any result, in ElectLeaders and AddPartitionsToTxn
  kafka: Is listed with no partitions
  corelane: Is left out
  reason: Clients read these replies by partition, and an election for all would list every topic
  seen:
    - '* ElectLeaders@* replica_election_results[*]: {partition_result: [], * / absent'
    - '* AddPartitionsToTxn@* *: {name: ~t, results_by_partition: []} / absent'
- case: The leader epoch in DescribeQuorum
  kafka: Starts at 1
  corelane: Starts at 2
  reason: It is the term of another raft implementation; only its growth means something
  seen: ['* DescribeQuorum@* topics[__cluster_metadata].partitions[0].leader_epoch: *']
