"""Three nodes of Corelane or of Kafka, each with a plain listener and one for SASL over TLS."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from clients import LOGGER, QUICK_JVM, fetch
from ports import HOST, free_ports, listens
from process import end, start

KAFKA_VERSION = "4.1.2"
NODES = range(3)
USER, PASSWORD = "ann", "ann-secret"
SCRAM = ["SCRAM-SHA-256", "SCRAM-SHA-512"]
CLUSTER_ID = "Y29yZWxhbmUtdGVzdGluZw"


@dataclass(frozen=True)
class Launcher:
    formatting: list[str]
    starting: list[str]


@dataclass(frozen=True)
class Cluster:
    servers: list[str]
    secure_server: str
    authority: Path
    folder: Path


def corelane(binary: Path) -> Launcher:
    return Launcher([str(binary), "format"], [str(binary), "start"])


def kafka() -> Launcher:
    jars = fetch("jars", f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}", LOGGER)
    java = [*QUICK_JVM, "-Xmx512m", "-cp", f"{jars}/*"]
    return Launcher([*java, "kafka.tools.StorageTool", "format"], [*java, "kafka.Kafka"])


def run(command: list[str], folder: Path) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(command)} has failed:\n{done.stdout}{done.stderr}")


def write_certificates(folder: Path) -> None:
    new = "openssl req -x509 -newkey rsa:2048 -nodes -days 2"
    authority = "-subj /CN=authority -addext keyUsage=keyCertSign -keyout ca.key -out ca.pem"
    node = (
        "-subj /CN=node -CA ca.pem -CAkey ca.key -keyout node.key -out node.crt "
        f"-addext subjectAltName=IP:{HOST} -addext basicConstraints=CA:FALSE"
    )
    for options in (authority, node):
        run(f"{new} {options}".split(), folder)
    parts = [(folder / name).read_text() for name in ("node.key", "node.crt")]
    (folder / "node.pem").write_text("".join(parts))


def properties(node: int, plain: str, secure: str, controllers: list[str]) -> str:
    controller = controllers[node]
    voters = ",".join(f"{it}@{controllers[it]}" for it in NODES)
    jaas = "listener.name.sasl_ssl.{}.sasl.jaas.config=org.apache.kafka.common.security.{};"
    return f"""
        node.id={node}
        process.roles=broker,controller
        controller.quorum.voters={voters}
        controller.listener.names=CONTROLLER
        listeners=PLAINTEXT://{plain},SASL_SSL://{secure},CONTROLLER://{controller}
        listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
        inter.broker.listener.name=PLAINTEXT
        log.dirs=data-{node}
        admin.listener=
        ssl.keystore.type=PEM
        ssl.keystore.location=node.pem
        sasl.enabled.mechanisms=PLAIN,{",".join(SCRAM)}
        {jaas.format("plain", f'plain.PlainLoginModule required user_{USER}="{PASSWORD}"')}
        {jaas.format("scram-sha-256", "scram.ScramLoginModule required")}
        {jaas.format("scram-sha-512", "scram.ScramLoginModule required")}
        auto.create.topics.enable=false
        offsets.topic.num.partitions=4
        transaction.state.log.num.partitions=4
        group.initial.rebalance.delay.ms=0
        group.consumer.min.heartbeat.interval.ms=500
        group.consumer.heartbeat.interval.ms=500
        log.cleaner.backoff.ms=200
        log.cleaner.dedupe.buffer.size=4000000
    """


@contextmanager
def running(launcher: Launcher, folder: Path) -> Iterator[Cluster]:
    ports = free_ports(3 * len(NODES))
    plain, secure, controllers = ([f"{HOST}:{it}" for it in ports[kind::3]] for kind in range(3))
    write_certificates(folder)
    users = [f"--add-scram={it}=[name={USER},password={PASSWORD}]" for it in SCRAM]
    logs = [folder / f"node-{node}.log" for node in NODES]
    with ExitStack() as started:
        processes = []
        for node in NODES:
            file = f"node-{node}.properties"
            (folder / file).write_text(properties(node, plain[node], secure[node], controllers))
            run(
                [*launcher.formatting, "--config", file, "--cluster-id", CLUSTER_ID, *users], folder
            )
            processes.append(start([*launcher.starting, file], logs[node]))
            started.callback(end, processes[node])

        def check_health() -> None:
            for process, log in zip(processes, logs, strict=True):
                if process.poll() is not None or "panicked" in log.read_text():
                    raise SystemExit(f"a node has failed; see {log}")

        while not all(map(listens, ports)):
            check_health()
            time.sleep(0.1)
        yield Cluster(plain, secure[0], folder / "ca.pem", folder)
        check_health()
