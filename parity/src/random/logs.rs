//! Random work on topics and their records.

use super::{TOPICS, Writer};

impl Writer<'_> {
    /// With a first record in each partition, as the two differ on purpose about empty ones.
    pub(super) fn create_topic(&mut self, topic: &str) {
        self.line(&format!("? topic({topic} | 2)"));
        for partition in 0..2 {
            self.send("Produce", &format!("produce({topic} | {partition})"));
        }
    }

    pub(super) fn administer(&mut self) {
        let (topic, partition) = self.partition();
        match self.random.u8(..12) {
            0..=2 => self.create_topic(topic),
            3 => self.send_in("DeleteTopics", 1..=6, &format!("delete_topic({topic})")),
            4 => {
                let count = self.random.u8(2..5);
                self.send("CreatePartitions", &format!("grow({topic} | {count})"));
            }
            5 | 6 => {
                let (name, value) = self.pick(&[
                    ("max.message.bytes", "150"),
                    ("max.message.bytes", "many"),
                    ("cleanup.policy", "compact"),
                    ("cleanup.policy", "delete"),
                    ("message.timestamp.after.max.ms", "0"),
                    ("min.insync.replicas", "2"),
                ]);
                let operation = self.pick(&[0, 0, 0, 1, 1, 2, 3]);
                let change = format!("change(2 | ~{topic} | {operation} | {name} | {value})");
                self.send("IncrementalAlterConfigs", &change);
            }
            7 => self.send("DescribeConfigs", &format!("settings(2 | ~{topic})")),
            8 => self.send_in("Metadata", 4..=13, &format!("metadata({topic})")),
            9 => self.send("DescribeTopicPartitions", "{topics: [{name: ~t1}, {name: ~t0}]}"),
            _ => {
                self.has_deleted_records = true;
                let offset = self.random.i8(-2..8);
                self.send("DeleteRecords", &format!("trim({topic} | {partition} | {offset})"));
            }
        }
    }

    pub(super) fn produce(&mut self) {
        let (topic, partition) = self.partition();
        let (count, time) = (self.random.u8(1..5), self.random.u16(1000..1100));
        let (key, value) = (self.pick(&[-1, 1, 1, 1]), self.pick(&[-1, 5, 5, 40]));
        let batch = format!("count: {count}, time: {time}, key_bytes: {key}, value_bytes: {value}");
        let oddity = self.pick(&["attributes: 1", "crc: 1", "record_count: 9", "", "", "", "", ""]);
        if partition == 2 || self.random.bool() {
            return self
                .send("Produce", &format!("produce({topic} | {partition} | {batch}, {oddity})"));
        }
        let sequence = format!("i_{topic}_{partition}");
        let (slip, epoch) = (self.slip(), self.pick(&[0, 0, 0, 0, 0, 0, 0, 0, 1]));
        let batch = format!("{batch}, from($i | {epoch} | ${sequence}{slip})");
        let request = format!("produce({topic} | {partition} | {batch})");
        if self.one_in(4) {
            self.send("Produce", &request);
        }
        self.send("Produce", &format!("{request} -> {sequence}=${sequence}+{count}"));
    }

    pub(super) fn read(&mut self) {
        let (topic, partition) = self.partition();
        let (offset, isolation) = (self.pick(&[0, 0, 0, 1, 2, 3, 5, 8, 13]), self.random.u8(..2));
        match self.random.u8(..9) {
            0..=3 => {
                let limit = self.pick(&[1, 200, 100_000, 100_000]);
                let other = self.pick(&TOPICS);
                let mut wanted = format!("part({partition} | {offset} | {limit})");
                if other == topic {
                    wanted += &format!(", part({} | 0 | {limit})", (partition + 1) % 3);
                }
                let options = format!("isolation_level: {isolation}");
                self.send("Fetch", &format!("fetch({topic} | {wanted} | {options})"));
            }
            4 => {
                let wanted = format!("part({partition} | {offset} | 100000)");
                let session = "session_id: $session, session_epoch: $session_epoch";
                self.line(&format!(
                    "? reader> Fetch@12 fetch({topic} | {wanted} | {session}) \
                     -> session=session_id session_epoch=$session_epoch+1"
                ));
            }
            5 | 6 => {
                let time = self.pick(&[-1, -1, -2, -3, -4, 0, 1030, 1060, 1090]);
                // The two differ on purpose about the largest timestamp, once its record is gone.
                let time = if time == -3 && self.has_deleted_records { -1 } else { time };
                let options = format!("isolation_level: {isolation}");
                self.send(
                    "ListOffsets",
                    &format!("offset_at({topic} | {partition} | {time} | {options})"),
                );
            }
            7 => {
                let epoch = self.random.i8(-1..2);
                self.send(
                    "OffsetForLeaderEpoch",
                    &format!("epoch_end({topic} | {partition} | {epoch})"),
                );
            }
            _ => self.send("DescribeProducers", &format!("producers({topic} | {partition})")),
        }
    }
}
