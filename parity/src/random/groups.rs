//! Random work on a classic group `c`, a consumer group `k`, and `o`, which only has offsets.

use super::Writer;

const MAX_CLASSIC_MEMBERS: usize = 3;

impl Writer<'_> {
    pub(super) fn classic_group(&mut self) {
        match (self.random.u8(..6), self.classic_members) {
            (0 | 1, ..MAX_CLASSIC_MEMBERS) => self.add_classic_member(),
            (2, 1..) => {
                self.classic_members -= 1;
                let member = self.classic_members;
                self.send("LeaveGroup", &format!("leave(c | $m{member})"));
                self.rebalance(member);
            }
            _ => self.classic_request(),
        }
    }

    fn add_classic_member(&mut self) {
        let member = self.classic_members;
        self.classic_members += 1;
        let version = self.version("JoinGroup", 0..=i16::MAX);
        let join = |id: &str| format!("JoinGroup@{version} join(c | {id} | ~t0)");
        let mut id = "''".to_owned();
        if version >= 4 {
            self.line(&format!("? m{member}> {} -> m{member}=member_id", join(&id)));
            id = format!("$m{member}");
        }
        self.line(&format!("m{member}> ahead {}", join(&id)));
        self.line(&format!("has_members(c | {})", member + 1));
        self.rebalance(member);
    }

    /// The first `stayers` members join again, and then all have their answers.
    fn rebalance(&mut self, stayers: usize) {
        if stayers > 0 {
            self.classic_request_in_a_rebalance();
        }
        for member in 0..stayers {
            let version = self.version("JoinGroup", 0..=i16::MAX);
            self.line(&format!("m{member}> ahead JoinGroup@{version} join(c | $m{member} | ~t0)"));
        }
        // The leader's answer is the last to be read, by when every id in it is known.
        for member in (0..self.classic_members).rev() {
            self.line(&format!("m{member}> await -> m{member}=member_id generation=generation_id"));
        }
        self.classic_request_in_a_rebalance();
        let share = |member: usize| format!("{{member_id: $m{member}, assignment: share{member}}}");
        let shares = (0..self.classic_members).map(share).collect::<Vec<_>>().join(", ");
        for member in 0..self.classic_members {
            let shares = if member == 0 { shares.as_str() } else { "" };
            self.send("SyncGroup", &format!("sync(c | $m{member} | $generation | {shares})"));
        }
    }

    fn classic_request(&mut self) {
        let (member, slip) = (self.random.usize(..MAX_CLASSIC_MEMBERS), self.slip());
        match self.one_in(4) {
            true => self.send("SyncGroup", &format!("sync(c | $m{member} | $generation{slip})")),
            false => self.classic_request_in_a_rebalance(),
        }
    }

    /// One that is answered at once in any state.
    fn classic_request_in_a_rebalance(&mut self) {
        let (member, slip) = (self.random.usize(..MAX_CLASSIC_MEMBERS), self.slip());
        let who = format!("$m{member} | $generation{slip}");
        match self.random.u8(..5) {
            0 | 1 => self.send("Heartbeat", &format!("heartbeat(c | {who})")),
            2 | 3 => self.commit("c", &who, 2),
            _ => self.send("DescribeGroups", "{groups: [~c]}"),
        }
    }

    pub(super) fn consumer_group(&mut self) {
        let member = self.random.usize(..self.has_joined.len());
        let topics = self.pick(&["~t0", "~t0", "~t1", "~t0, ~t1"]);
        let keep = format!("-> e{member}=member_epoch a{member}=assignment.topic_partitions");
        let beat = |epoch: &str, rest: &str| format!("beat(k | ~k{member} | {epoch} | {rest})");
        let (epoch, api) = (format!("$e{member}"), "ConsumerGroupHeartbeat");
        match (self.random.u8(..12), self.has_joined[member]) {
            (..6, false) => {
                self.has_joined[member] = true;
                self.send(api, &format!("{} {keep}", beat("0", &format!("joining({topics})"))));
            }
            (0, true) => {
                self.has_joined[member] = false;
                self.send(api, &beat("-1", ""));
            }
            (1, true) => {
                let change = format!("subscribed_topic_names: [{topics}]");
                self.send(api, &format!("{} {keep}", beat(&epoch, &change)));
            }
            (2, true) => self.send(api, &beat(&format!("{epoch}+5"), "")),
            (3..8, true) => {
                let owned = self.one_in(4).then(String::new);
                let owned = owned.unwrap_or(format!("topic_partitions: $a{member}"));
                self.send(api, &format!("{} {keep}", beat(&epoch, &owned)));
            }
            (8 | 9, _) => {
                let slip = self.pick(&["", "", "", "+1"]);
                self.commit("k", &format!("~k{member} | {epoch}{slip}"), 8);
            }
            _ => self.send("ConsumerGroupDescribe", "{group_ids: [~k]}"),
        }
    }

    pub(super) fn offsets(&mut self) {
        let (group, (topic, partition)) = (self.pick(&["c", "k", "o", "o"]), self.partition());
        match self.random.u8(..10) {
            0..=2 => self.commit(group, "'' | -1", 2),
            3..=6 => {
                let named = format!("[{{name: ~{topic}, partition_indexes: [0, 1, 2]}}]");
                let (topics, stable) = (self.pick(&["null", named.as_str()]), self.random.bool());
                let request = format!("committed({group} | {topics} | require_stable: {stable})");
                self.send_in("OffsetFetch", i16::from(topics == "null") + 1..=i16::MAX, &request);
            }
            7 => self.send("OffsetDelete", &format!("forget({group} | {topic} | {partition})")),
            8 => self.send("DeleteGroups", &format!("{{groups_names: [~{group}]}}")),
            _ => self.send("ListGroups", "{}"),
        }
    }

    /// `who` is a member and its generation, as two arguments of a macro.
    fn commit(&mut self, group: &str, who: &str, first_version: i16) {
        let ((topic, partition), offset) = (self.partition(), self.random.u8(..));
        let request = format!("commit({group} | {who} | {topic} | {partition} | {offset})");
        self.send_in("OffsetCommit", first_version..=i16::MAX, &request);
    }
}
