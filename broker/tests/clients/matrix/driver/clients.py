"""The rows of the table: each client, what it has no means for, and how its program starts."""

import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from contract import Request

MATRIX = Path(__file__).resolve().parent.parent
LOGGER = "org.slf4j:slf4j-simple:1.7.36"
QUICK_JVM = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


@dataclass(frozen=True)
class Client:
    name: str
    title: str
    # Fetches and compiles what the command needs.
    command: Callable[[], list[str]]
    lacks: set[str] = field(default_factory=set)
    # Added to each of its requests.
    fields: Request = field(default_factory=dict)
    # Matches what it reports of a wrong password.
    refusal: str = "authentication"


def last_line_of(script: Path, *arguments: str) -> str:
    done = subprocess.run([script, *arguments], stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{script} {' '.join(arguments)} has failed; .ci/setup installs what it needs")
    return done.stdout.splitlines()[-1]


fetch = partial(last_line_of, MATRIX / "fetch")


def java(main_class: str, *artifacts: str) -> list[str]:
    jars = fetch("jars", *artifacts)
    classes = fetch("classes", jars, "java/Request.java", f"java/{main_class}.java")
    return [*QUICK_JVM, "-cp", f"{classes}{os.pathsep}{jars}/*", main_class]


def job(main_class: str) -> list[str]:
    return java(main_class, *(MATRIX / f"java/{main_class}.jars").read_text().split())


def python(script: str) -> list[str]:
    return [sys.executable, str(MATRIX / "python" / script)]


def go(library: str) -> list[str]:
    return [f"{fetch('binary')}/clients", library]


def kafkajs() -> list[str]:
    modules = last_line_of(MATRIX.parent / "prepare")
    return ["env", f"NODE_PATH={modules}", "node", str(MATRIX / "node/with_kafkajs.js")]


def java_client(version: str, *lacks: str) -> Client:
    command = partial(java, "JavaClient", f"org.apache.kafka:kafka-clients:{version}", LOGGER)
    return Client(f"java-{version.rpartition('.')[0]}", "Java", command, set(lacks))


LIBRARIES = [
    java_client("2.8.2", "kip-848"),
    java_client("3.9.1"),
    java_client("4.1.2"),
    java_client("4.4.0"),
    Client("kcat", "kcat", partial(python, "with_kcat.py"), {"kip-848", "admin", "exactly-once"}),
    Client("confluent-kafka", "confluent-kafka", partial(python, "with_confluent.py")),
    Client("franz-go", "franz-go", partial(go, "franz-go")),
    Client("sarama", "sarama", partial(go, "sarama"), {"kip-848"}),
    Client(
        "sarama-4.1",
        "sarama, set to Kafka 4.1",
        partial(go, "sarama"),
        {"kip-848"},
        {"versions": "newest"},
    ),
    Client(
        "kafka-go", "kafka-go", partial(go, "kafka-go"), {"kip-848", "transactions", "exactly-once"}
    ),
    Client("kafkajs", "kafkajs", kafkajs, {"snappy", "lz4", "zstd", "kip-848"}),
    Client(
        "kafka-python",
        "kafka-python",
        partial(python, "with_kafka_python.py"),
        {"kip-848"},
        # It drops a reply that it reads together with the end of the connection.
        refusal="authentication|socket disconnected",
    ),
    Client("aiokafka", "aiokafka", partial(python, "with_aiokafka.py"), {"kip-848"}),
]

FRAMEWORKS = [Client("flink", "Flink", partial(job, "FlinkJob"))]
