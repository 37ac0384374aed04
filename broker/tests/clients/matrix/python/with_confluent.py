"""confluent-kafka in the matrix. The driver also checks the other clients with it."""

from collections.abc import Iterable
from contextlib import closing
from typing import Any

import confluent_kafka
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource
from confluent_kafka.cimpl import NewPartitions, NewTopic

import librdkafka
from contract import SETTING, Read, Record, Request, headers_for, next_offsets, parse_runs, serve


def version(_: Request) -> list[str]:
    return [f"{confluent_kafka.__version__} (librdkafka {confluent_kafka.libversion()[0]})"]


def new_producer(request: Request) -> Producer:
    producer = Producer(librdkafka.producing(request))
    # Otherwise the first record waits for a scan that comes once a second.
    producer.list_topics(request.get("target", request["topic"]), timeout=30)
    if "transaction" in request:
        producer.init_transactions()
    return producer


def new_consumer(request: Request, more: dict[str, str] | None = None) -> Consumer:
    own = {"group.id": request["group"], "enable.auto.commit": "false"}
    return Consumer(librdkafka.consuming(request) | own | (more or {}))


def send(producer: Producer, topic: str, records: Iterable[Record]) -> None:
    outcomes: list[KafkaError | None] = []
    for partition, key, value in records:
        producer.produce(
            topic,
            value,
            key,
            partition,
            headers=[*headers_for(topic)],
            on_delivery=lambda error, _: outcomes.append(error),
        )
    producer.flush()
    for error in filter(None, outcomes):
        raise KafkaException(error)


def as_read(message: Any) -> Read:
    if message.error():
        raise KafkaException(message.error())
    record = Record(message.partition(), message.key(), message.value())
    return Read(record, message.offset(), message.timestamp()[1], message.headers() or [])


def read(consumer: Consumer, request: Request) -> list[Read]:
    consumer.subscribe([request["topic"]])
    reads: list[Read] = []
    while len(reads) < int(request["count"]):
        reads += map(as_read, consumer.consume(1000, 0.05))
    return reads


def produce(request: Request) -> None:
    producer = new_producer(request)
    endings = {"commit": producer.commit_transaction, "abort": producer.abort_transaction}
    for records, ending in parse_runs(request["runs"]):
        if ending:
            producer.begin_transaction()
        send(producer, request["topic"], records)
        if ending:
            endings[ending]()


def consume(request: Request) -> list[Read]:
    with closing(new_consumer(request)) as consumer:
        reads = read(consumer, request)
        consumer.commit(asynchronous=False)
        return reads


def copy(request: Request) -> None:
    producer = new_producer(request)
    with closing(new_consumer(request)) as consumer:
        reads = read(consumer, request)
        offsets = [TopicPartition(request["topic"], *it) for it in next_offsets(reads).items()]
        producer.begin_transaction()
        send(producer, request["target"], (it.record for it in reads))
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
        producer.commit_transaction()


def new_admin(request: Request) -> AdminClient:
    return AdminClient({**librdkafka.connection(request)})


def only(futures: dict[Any, Any]) -> Any:
    """Waits for the outcome of an admin call on one thing."""
    (future,) = futures.values()
    return future.result()


def create(request: Request) -> None:
    admin, settings = new_admin(request), {SETTING: request["retention"]}
    topic = NewTopic(request["topic"], int(request["partitions"]), 1, config=settings)
    only(admin.create_topics([topic]))


def grow(request: Request) -> None:
    admin = new_admin(request)
    only(admin.create_partitions([NewPartitions(request["topic"], int(request["partitions"]))]))


def configure(request: Request) -> None:
    admin = new_admin(request)
    entry = ConfigEntry(SETTING, request["retention"], incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", request["topic"], incremental_configs=[entry])
    only(admin.incremental_alter_configs([resource]))


def describe(request: Request) -> list[object]:
    admin, topic = new_admin(request), request["topic"]
    described = only(admin.describe_topics(confluent_kafka.TopicCollection([topic])))
    settings = only(admin.describe_configs([ConfigResource("topic", topic)]))
    return [len(described.partitions), settings[SETTING].value]


def list_topics(request: Request) -> list[str]:
    # librdkafka tries a refused login again and again, and tells only this callback.
    errors: list[KafkaError] = []
    settings: dict[str, Any] = {**librdkafka.connection(request), "error_cb": errors.append}
    admin = AdminClient(settings)
    while not errors:
        try:
            return list(admin.list_topics(timeout=1).topics)
        except KafkaException:
            admin.poll(0)
    raise KafkaException(errors[0])


def delete(request: Request) -> None:
    admin = new_admin(request)
    only(admin.delete_topics([request["topic"]]))


if __name__ == "__main__":
    serve(
        version=version,
        produce=produce,
        consume=consume,
        copy=copy,
        create=create,
        grow=grow,
        configure=configure,
        describe=describe,
        list=list_topics,
        delete=delete,
    )
