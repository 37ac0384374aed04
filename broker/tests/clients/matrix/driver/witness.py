"""A second client, which sets the stage and sees what the client under test has really done."""

import time
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from confluent_kafka import (
    OFFSET_BEGINNING,
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource
from confluent_kafka.cimpl import NewTopic

import with_confluent
from batches import Batch, NotServed, stored
from contract import SETTING, Read, Record
from with_confluent import only

PARTITIONS = range(3)


def wait_until(is_so: Callable[[], bool]) -> None:
    """The check's time limit ends the wait."""
    while not is_so():
        time.sleep(0.05)


class Group(NamedTuple):
    protocol: str
    # How many partitions each member has, in rising order.
    shares: list[int]


class Witness:
    def __init__(self, servers: list[str]) -> None:
        self.servers, self.server = servers, ",".join(servers)
        self.admin = AdminClient({"bootstrap.servers": self.server, "log_level": 0})

    def await_every_node(self) -> None:
        wait_until(lambda: len(self.admin.list_topics(timeout=60).brokers) == len(self.servers))

    def create(self, topic: str, settings: dict[str, str] | None = None) -> None:
        wanted = NewTopic(topic, len(PARTITIONS), len(self.servers), config=settings or {})
        only(self.admin.create_topics([wanted]))
        wait_until(lambda: self.is_served(topic))

    def is_served(self, topic: str) -> bool:
        try:
            self.batches(topic)
        except NotServed:
            return False
        return True

    def describe(self, topic: str) -> list[str] | None:
        """What the verb `describe` must give, if the topic exists."""
        found = self.admin.list_topics(timeout=30).topics.get(topic)
        try:
            settings = only(self.admin.describe_configs([ConfigResource("topic", topic)]))
        except KafkaException as error:
            if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                return None
            raise
        return [str(len(found.partitions)), settings[SETTING].value] if found else None

    def write(self, topic: str, records: list[Record]) -> None:
        producer = with_confluent.new_producer({"server": self.server, "topic": topic})
        with_confluent.send(producer, topic, records)

    def read(self, topic: str, isolation: str = "read_uncommitted") -> list[Read]:
        """All that a consumer can see now."""
        request = {"server": self.server, "group": "witness", "isolation": isolation}
        reads, ended = [], set[int | None]()
        with closing(with_confluent.new_consumer(request, {"enable.partition.eof": "true"})) as it:
            it.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in PARTITIONS])
            while len(ended) < len(PARTITIONS):
                for message in it.consume(1000, 0.02):
                    if (error := message.error()) and error.code() == KafkaError._PARTITION_EOF:
                        ended.add(message.partition())
                    else:
                        reads.append(with_confluent.as_read(message))
        return reads

    def batches(self, topic: str) -> list[Batch]:
        return [it for number in PARTITIONS for it in stored(self.servers, topic, number)]

    def committed(self, group: str) -> dict[int, int]:
        wanted = [ConsumerGroupTopicPartitions(group)]
        found = only(self.admin.list_consumer_group_offsets(wanted, require_stable=True))
        return {it.partition: it.offset for it in found.topic_partitions}

    def group(self, group: str) -> Group:
        try:
            found = only(self.admin.describe_consumer_groups([group]))
        except KafkaException as error:
            if error.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND:
                return Group("", [])
            raise
        shares = sorted(len(it.assignment.topic_partitions) for it in found.members)
        return Group(found.type.name.lower(), shares)
