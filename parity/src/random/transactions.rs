//! Random work of two transactional producers, `x0` and `x1`.

use super::{TOPICS, Writer};

impl Writer<'_> {
    pub(super) fn transact(&mut self) {
        let index = self.random.usize(..self.bumps_epochs.len());
        let (id, bumps_epochs) = (format!("x{index}"), self.bumps_epochs[index]);
        // From these versions on, a request speaks `transaction.version` 2.
        let versions = |first: i16| if bumps_epochs { first..=i16::MAX } else { 0..=first - 1 };
        let (topic, partition) = (self.pick(&TOPICS), self.random.u8(..2));
        let epoch = format!("${id}_epoch{}", self.slip());
        let sequences = TOPICS.map(|topic| format!("{id}_{topic}_0=0 {id}_{topic}_1=0")).join(" ");
        let renewed = format!("-> {id}=producer_id {id}_epoch=producer_epoch {sequences}");
        match self.random.u8(..16) {
            0 => {
                let own = format!("producer_id: ${id}, producer_epoch: ${id}_epoch");
                let own = self.pick(&["", own.as_str()]);
                self.send("InitProducerId", &format!("init({id} | {own}) {renewed}"));
            }
            1..=6 => {
                if !bumps_epochs && !self.one_in(5) {
                    let request = format!("add_partition({id} | {epoch} | {topic} | {partition})");
                    self.send_in("AddPartitionsToTxn", 0..=3, &request);
                }
                let (sequence, slip) = (format!("{id}_{topic}_{partition}"), self.slip());
                // A sequence below zero would show a listed difference only many steps later.
                let (is_resent, slip) = if slip == "-1" { (true, "") } else { (false, slip) };
                let request = format!(
                    "produce_in({id} | {epoch} | {topic} | {partition} | ${sequence}{slip})"
                );
                if is_resent {
                    self.send_in("Produce", versions(12), &request);
                }
                let request = format!("{request} -> {sequence}=${sequence}+1");
                self.send_in("Produce", versions(12), &request);
            }
            7..=9 => {
                let (group, offset) = (self.pick(&["c", "k", "o", "o"]), self.random.u8(..));
                if !bumps_epochs && !self.one_in(5) {
                    self.send("AddOffsetsToTxn", &format!("add_offsets({id} | {epoch} | {group})"));
                }
                let request = format!(
                    "commit_in({id} | {epoch} | {group} | {topic} | {partition} | {offset})"
                );
                self.send_in("TxnOffsetCommit", versions(5), &request);
            }
            10..=13 => {
                let (commits, keep) =
                    (self.random.bool(), if bumps_epochs { &renewed[..] } else { "" });
                self.send_in(
                    "EndTxn",
                    versions(5),
                    &format!("end({id} | {epoch} | {commits}) {keep}"),
                );
            }
            14 => self.send("DescribeTransactions", "{transactional_ids: [~x0, ~x1]}"),
            _ => self.send("ListTransactions", "{}"),
        }
    }
}
