"""Copies one topic to another in transactions, partition by partition, until it is killed.

It aborts every fifth transaction on purpose, and prints "working" after each commit.
Arguments: bootstrap servers, input topic, output topic, the name of this instance.
"""

import itertools
import os
import sys
from concurrent import futures

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

PATIENCE_SECONDS = 5
HELPER = futures.ThreadPoolExecutor(1)


def retrying(call, *arguments):
    while True:
        try:
            return call(*arguments)
        except KafkaException as failure:
            if not failure.args[0].retriable():
                raise


def send_offsets(producer, positions, group):
    """Starts the program anew if the call hangs, as it may once the group's coordinator is gone.

    librdkafka then sends no request and ignores any timeout: its issues 5511 and 5456.
    """
    sent = HELPER.submit(retrying, producer.send_offsets_to_transaction, positions, group)
    if futures.wait([sent], PATIENCE_SECONDS).not_done:
        print("sending offsets hangs; starting anew", file=sys.stderr, flush=True)
        os.execv(sys.executable, [sys.executable, *sys.argv])
    sent.result()


def copy(records, consumer, producer, output):
    for record in records:
        producer.produce(output, record.value(), partition=record.partition())
    last = {record.partition(): record for record in records}.values()
    positions = [TopicPartition(it.topic(), it.partition(), it.offset() + 1) for it in last]
    send_offsets(producer, positions, consumer.consumer_group_metadata())
    producer.flush()


def rewind(records, consumer):
    for first in {record.partition(): record for record in reversed(records)}.values():
        consumer.seek(TopicPartition(first.topic(), first.partition(), first.offset()))


def fill(records, consumer):
    records.clear()
    while len(records) < 1000:
        record = consumer.poll(0 if records else 0.1)
        if record is None:
            if records:
                return
        elif record.error():
            print(record.error(), file=sys.stderr)
        else:
            records.append(record)


def main(servers, source, output, name):
    shared = {"bootstrap.servers": servers, "reconnect.backoff.max.ms": 500}
    # Readers wait this long for the transaction of an instance that never comes back.
    producer = Producer({**shared, "transactional.id": name, "transaction.timeout.ms": 10_000})
    retrying(producer.init_transactions)
    consumer = Consumer(
        {
            **shared,
            "group.id": "copiers",
            "group.instance.id": name,
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "session.timeout.ms": 6000,
            "heartbeat.interval.ms": 200,
        }
    )
    records = []
    # A rebalance puts every partition back at its committed offset.
    consumer.subscribe([source], on_revoke=lambda *_: records.clear())

    for number in itertools.count(1):
        fill(records, consumer)
        producer.begin_transaction()
        try:
            copy(records, consumer, producer, output)
            if number % 5 != 0:
                retrying(producer.commit_transaction)
                print("working", flush=True)
                continue
        except KafkaException as failure:
            if not failure.args[0].txn_requires_abort():
                raise
        retrying(producer.abort_transaction)
        rewind(records, consumer)


if __name__ == "__main__":
    main(*sys.argv[1:])
