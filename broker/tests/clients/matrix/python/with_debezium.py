"""Debezium's PostgreSQL connector in the matrix. The arguments are the command of its JVM."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path

import postgres
import with_confluent
from contract import Record, Request, parse_runs, serve
from ports import HOST, free_ports

CONNECTOR = "io.debezium.connector.postgresql.PostgresConnector"


def worker_properties(request: Request, port: int) -> str:
    name = request["topic"]
    stores = (
        f"{it}.storage.topic={name}-{it}\n{it}.storage.replication.factor=1"
        for it in ("config", "offset", "status")
    )
    return (
        "\n".join(stores)
        + f"""
        bootstrap.servers={request["server"]}
        listeners=http://{HOST}:{port}
        group.id={name}
        key.converter=org.apache.kafka.connect.storage.StringConverter
        value.converter=org.apache.kafka.connect.storage.StringConverter
        exactly.once.source.support=enabled
        session.timeout.ms=10000
        scheduled.rebalance.max.delay.ms=0
        plugin.discovery=service_load
    """
    )


def connector_settings(topic: str, database_port: int) -> dict[str, object]:
    extract = "org.apache.kafka.connect.transforms.ExtractField"
    return {
        "connector.class": CONNECTOR,
        "exactly.once.support": "required",
        "database.hostname": HOST,
        "database.port": database_port,
        "database.user": postgres.USER,
        "database.dbname": postgres.DATABASE,
        "plugin.name": "pgoutput",
        "topic.prefix": topic,
        # A row becomes a record of its key and value, in the one topic.
        "transforms": "key,row,value,route",
        "transforms.key.type": f"{extract}$Key",
        "transforms.key.field": "key",
        "transforms.row.type": f"{extract}$Value",
        "transforms.row.field": "after",
        "transforms.value.type": f"{extract}$Value",
        "transforms.value.field": "value",
        "transforms.route.type": "org.apache.kafka.connect.transforms.RegexRouter",
        "transforms.route.regex": ".*",
        "transforms.route.replacement": topic,
    }


def create_connector(port: int, settings: dict[str, object]) -> None:
    """Asks again while the worker starts or rebalances."""
    while True:
        with suppress(ConnectionError), closing(HTTPConnection(HOST, port)) as connection:
            headers = {"Content-Type": "application/json"}
            connection.request("PUT", "/connectors/capture/config", json.dumps(settings), headers)
            reply = connection.getresponse()
            if reply.status == HTTPStatus.BAD_REQUEST:
                raise RuntimeError(reply.read().decode())
            if reply.status in (HTTPStatus.OK, HTTPStatus.CREATED):
                return
        time.sleep(0.5)


@contextmanager
def worker(request: Request) -> Iterator[int]:
    """A worker of Kafka Connect, which ends by `kill -9`. Gives its port."""
    (port,) = free_ports(1)
    properties = Path("worker.properties")
    properties.write_text(worker_properties(request, port))
    command = [*sys.argv[1:], "org.apache.kafka.connect.cli.ConnectDistributed", str(properties)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr) as process:
        try:
            yield port
        finally:
            process.kill()


def version(_: Request) -> list[str]:
    (jar,) = Path(sys.argv[-1]).parent.glob("debezium-connector-postgres-*.jar")
    return [jar.stem.rpartition("-")[2]]


def insertions(records: list[Record]) -> str:
    def literal(text: bytes | None) -> str:
        return "NULL" if text is None else f"'{text.decode()}'"

    rows = (f"({literal(it.key)}, {literal(it.value)})" for it in records)
    return "".join(f"INSERT INTO records VALUES {row};" for row in rows)


def capture(request: Request) -> None:
    """Inserts three runs: before the snapshot, while a worker streams, and while none runs."""
    existing, streamed, missed = (run.records for run in parse_runs(request["runs"]))
    with postgres.running() as database, closing(with_confluent.new_consumer(request)) as consumer:

        def await_capture(records: list[Record]) -> None:
            awaited = {it.key for it in records}
            while awaited:
                awaited -= {it.key() for it in consumer.consume(1000, 0.1)}

        consumer.subscribe([request["topic"]])
        table = "CREATE TABLE records (key text PRIMARY KEY, value text);"
        postgres.execute(database, table + insertions(existing))
        with worker(request) as port:
            create_connector(port, connector_settings(request["topic"], database))
            await_capture(existing)
            postgres.execute(database, insertions(streamed))
            await_capture(streamed)
        postgres.execute(database, insertions(missed))
        with worker(request):
            await_capture(missed)


if __name__ == "__main__":
    serve(version=version, capture=capture)
