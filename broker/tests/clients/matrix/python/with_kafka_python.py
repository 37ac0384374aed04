"""kafka-python in the matrix."""

from collections.abc import Callable, Iterable
from contextlib import closing

import kafka
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.admin import ConfigResource

import contract
from contract import SETTING, Read, Record, Request, Verb
from kafka_python_family import as_reads, connection, consuming, producing, with_logged_causes


def new_producer(request: Request) -> KafkaProducer:
    producer = KafkaProducer(**producing(request))
    if "transaction" in request:
        producer.init_transactions()
    return producer


def send(producer: KafkaProducer, topic: str, records: Iterable[Record]) -> None:
    headers = contract.headers_for(topic)
    for sent in [producer.send(topic, it.value, it.key, headers, it.partition) for it in records]:
        sent.get()


def read(consumer: KafkaConsumer, request: Request) -> list[Read]:
    consumer.subscribe([request["topic"]])
    reads: list[Read] = []
    while len(reads) < int(request["count"]):
        # It drops an assignment that arrives between two polls, and reads on with the one before.
        reads += as_reads(consumer.poll(600_000))
    return reads


def produce(request: Request) -> None:
    with closing(new_producer(request)) as producer:
        for run in contract.parse_runs(request["runs"]):
            if run.ending:
                producer.begin_transaction()
            send(producer, request["topic"], run.records)
            if run.ending:
                getattr(producer, f"{run.ending}_transaction")()


def consume(request: Request) -> list[Read]:
    with closing(KafkaConsumer(**consuming(request))) as consumer:
        reads = read(consumer, request)
        consumer.commit()
        return reads


def copy(request: Request) -> None:
    with (
        closing(KafkaConsumer(**consuming(request))) as consumer,
        closing(new_producer(request)) as producer,
    ):
        reads = read(consumer, request)
        offsets = {
            TopicPartition(request["topic"], partition): OffsetAndMetadata(offset, "", -1)
            for partition, offset in contract.next_offsets(reads).items()
        }
        producer.begin_transaction()
        send(producer, request["target"], (it.record for it in reads))
        producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
        producer.commit_transaction()


def administer(act: Callable[[KafkaAdminClient, Request], Iterable[object] | None]) -> Verb:
    def verb(request: Request) -> Iterable[object] | None:
        # It tries a refused login again for all this time.
        settings = connection(request) | {"bootstrap_timeout_ms": 15_000}
        with with_logged_causes(), closing(KafkaAdminClient(**settings)) as admin:
            return act(admin, request)

    return verb


def create(admin: KafkaAdminClient, request: Request) -> None:
    shape = {"num_partitions": int(request["partitions"]), "replication_factor": 1}
    admin.create_topics({request["topic"]: {**shape, "configs": {SETTING: request["retention"]}}})


def grow(admin: KafkaAdminClient, request: Request) -> None:
    admin.create_partitions({request["topic"]: int(request["partitions"])})


def configure(admin: KafkaAdminClient, request: Request) -> None:
    change = {SETTING: request["retention"]}
    admin.alter_configs([ConfigResource("topic", request["topic"], change)])


def describe(admin: KafkaAdminClient, request: Request) -> list[object]:
    topic = request["topic"]
    (described,) = admin.describe_topics([topic])
    settings = admin.describe_configs([ConfigResource("topic", topic)])["topic"][topic]
    return [len(described["partitions"]), settings[SETTING]["value"]]


def delete(admin: KafkaAdminClient, request: Request) -> None:
    admin.delete_topics([request["topic"]])


if __name__ == "__main__":
    contract.serve(
        version=lambda _: [kafka.__version__],
        produce=produce,
        consume=consume,
        copy=copy,
        list=administer(lambda admin, _: admin.list_topics()),
        **{act.__name__: administer(act) for act in (create, grow, configure, describe, delete)},
    )
