"""aiokafka in the matrix."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import aiokafka
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic
from aiokafka.admin.config_resource import ConfigResource
from aiokafka.errors import for_code

import contract
from contract import SETTING, Read, Record, Request, Verb
from kafka_python_family import as_reads, connection, consuming, producing, with_logged_causes

Items = Iterable[object] | None


async def send(producer: AIOKafkaProducer, topic: str, records: Iterable[Record]) -> None:
    headers = contract.headers_for(topic)
    sent = [await producer.send(topic, v, k, part, headers=headers) for part, k, v in records]
    await asyncio.gather(*sent)


async def read(consumer: AIOKafkaConsumer, count: int) -> list[Read]:
    reads: list[Read] = []
    while len(reads) < count:
        reads += as_reads(await consumer.getmany(timeout_ms=100))
    return reads


async def produce(request: Request) -> None:
    async with AIOKafkaProducer(**producing(request)) as producer:
        for records, ending in contract.parse_runs(request["runs"]):
            if ending:
                await producer.begin_transaction()
            await send(producer, request["topic"], records)
            if ending:
                await getattr(producer, f"{ending}_transaction")()


async def consume(request: Request) -> list[Read]:
    async with AIOKafkaConsumer(request["topic"], **consuming(request)) as consumer:
        reads = await read(consumer, int(request["count"]))
        await consumer.commit()
        return reads


async def copy(request: Request) -> None:
    async with (
        AIOKafkaConsumer(request["topic"], **consuming(request)) as consumer,
        AIOKafkaProducer(**producing(request)) as producer,
        producer.transaction(),
    ):
        reads = await read(consumer, int(request["count"]))
        await send(producer, request["target"], (it.record for it in reads))
        ends = contract.next_offsets(reads).items()
        offsets = {TopicPartition(request["topic"], partition): end for partition, end in ends}
        await producer.send_offsets_to_transaction(offsets, request["group"])


def administer(act: Callable[[AIOKafkaAdminClient, Request], Awaitable[Items]]) -> Verb:
    async def connected(request: Request) -> Items:
        admin = AIOKafkaAdminClient(**connection(request))
        try:
            with with_logged_causes():
                await admin.start()
            return await act(admin, request)
        finally:
            await admin.close()

    return lambda request: asyncio.run(connected(request))


def raise_errors(reply: Any, field: str) -> None:
    """Most admin calls hand back the broker's reply unread."""
    for entry in reply.to_object()[field]:
        if entry["error_code"]:
            raise for_code(entry["error_code"])(entry.get("error_message"))


async def create(admin: AIOKafkaAdminClient, request: Request) -> None:
    settings = {SETTING: request["retention"]}
    topic = NewTopic(request["topic"], int(request["partitions"]), 1, topic_configs=settings)
    raise_errors(await admin.create_topics([topic]), "topic_errors")


async def grow(admin: AIOKafkaAdminClient, request: Request) -> None:
    await admin.create_partitions({request["topic"]: NewPartitions(int(request["partitions"]))})


async def configure(admin: AIOKafkaAdminClient, request: Request) -> None:
    resource = ConfigResource("topic", request["topic"], {SETTING: request["retention"]})
    (reply,) = await admin.alter_configs([resource])
    raise_errors(reply, "resources")


async def describe(admin: AIOKafkaAdminClient, request: Request) -> list[object]:
    (topic,) = await admin.describe_topics([request["topic"]])
    (reply,) = await admin.describe_configs([ConfigResource("topic", topic["topic"], {SETTING: 0})])
    (resource,) = reply.to_object()["resources"]
    return [len(topic["partitions"]), *(it["config_value"] for it in resource["config_entries"])]


async def delete(admin: AIOKafkaAdminClient, request: Request) -> None:
    raise_errors(await admin.delete_topics([request["topic"]]), "topic_error_codes")


if __name__ == "__main__":
    contract.serve(
        version=lambda _: [aiokafka.__version__],
        produce=lambda request: asyncio.run(produce(request)),
        consume=lambda request: asyncio.run(consume(request)),
        copy=lambda request: asyncio.run(copy(request)),
        list=administer(lambda admin, _: admin.list_topics()),
        **{act.__name__: administer(act) for act in (create, grow, configure, describe, delete)},
    )
