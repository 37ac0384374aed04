"""Writes each settings file's name to a topic with those settings, and prints the outcome.

Arguments: librdkafka or kafka-python; a topic; files of librdkafka's settings, in which `token`
stands for a callback that gives this token.
"""

import sys
import time
from pathlib import Path

import confluent_kafka
import kafka


def with_librdkafka(topic, value, settings):
    outcomes = []
    if token := settings.pop("token", None):
        settings["oauth_cb"] = lambda _: (token, time.time() + 3600)
    producer = confluent_kafka.Producer(settings)
    producer.produce(topic, value, on_delivery=lambda error, _: outcomes.append(error or "ok"))
    while not outcomes:
        producer.poll(0.01)
    return outcomes[0]


def with_kafka_python(topic, value, settings):
    producer = kafka.KafkaProducer(
        bootstrap_servers=settings["bootstrap.servers"],
        security_protocol=settings["security.protocol"],
        sasl_mechanism=settings["sasl.mechanism"],
        sasl_plain_username=settings["sasl.username"],
        sasl_plain_password=settings["sasl.password"],
        api_version=(2, 1),
    )
    producer.send(topic, value).get()
    producer.close()
    return "ok"


def main(library, topic, *files):
    write = {"librdkafka": with_librdkafka, "kafka-python": with_kafka_python}[library]
    for file in map(Path, files):
        settings = dict(line.split("=", 1) for line in file.read_text().splitlines())
        print(file.name, write(topic, file.name.encode(), settings), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
