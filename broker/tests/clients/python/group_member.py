"""A group member that prints what it gains, gives up, loses and reads, until SIGTERM.

Arguments: a topic, or a regular expression that starts with ^; client settings.
"""

import signal
import sys
import threading
import time

from confluent_kafka import Consumer, KafkaException


def report(verb, what):
    print(time.time_ns() // 1000, verb, what, flush=True)


def reporter(verb):
    def report_each(_consumer, partitions):
        for partition in partitions:
            report(verb, f"{partition.topic}-{partition.partition}")

    return report_each


def main(subscription, *settings):
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    consumer = Consumer(dict(setting.split("=", 1) for setting in settings))
    consumer.subscribe(
        [subscription],
        on_assign=reporter("gains"),
        on_revoke=reporter("yields"),
        on_lost=reporter("loses"),
    )
    while not stop.is_set():
        record = consumer.poll(0.05)
        if record is None:
            continue
        if record.error():
            raise KafkaException(record.error())
        report("reads", record.value().decode())
    consumer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
