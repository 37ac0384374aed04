"""What aiokafka has kept of kafka-python, from which it descends: settings, records and errors."""

import io
import logging
import ssl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from contract import Read, Record, Request

logging.basicConfig(level=logging.INFO, format="%(asctime)s %(process)d %(name)s: %(message)s")


@contextmanager
def with_logged_causes() -> Iterator[None]:
    """Both raise only that they cannot bootstrap, and leave a refused login to the log."""
    handler = logging.StreamHandler(logged := io.StringIO())
    handler.setLevel(logging.WARNING)
    logging.root.addHandler(handler)
    try:
        yield
    except Exception as error:
        raise RuntimeError(f"{error!r}, after {logged.getvalue()}") from error
    finally:
        logging.root.removeHandler(handler)


def connection(request: Request) -> dict[str, Any]:
    settings: dict[str, Any] = {"bootstrap_servers": request["server"]}
    if "mechanism" in request:
        settings |= {
            "security_protocol": "SASL_SSL",
            "ssl_context": ssl.create_default_context(cafile=request["authority"]),
            "sasl_mechanism": request["mechanism"],
            "sasl_plain_username": request["user"],
            "sasl_plain_password": request["password"],
        }
    return settings


def producing(request: Request) -> dict[str, Any]:
    codec = request.get("codec", "none")
    return connection(request) | {
        "compression_type": None if codec == "none" else codec,
        "enable_idempotence": True,
        "linger_ms": 20,
        "transactional_id": request.get("transaction"),
    }


def consuming(request: Request) -> dict[str, Any]:
    return connection(request) | {
        "auto_offset_reset": "earliest",
        "enable_auto_commit": False,
        "fetch_max_wait_ms": 100,
        "group_id": request["group"],
        "isolation_level": request["isolation"],
    }


def as_reads(by_partition: dict[Any, Iterable[Any]]) -> list[Read]:
    return [
        Read(Record(it.partition, it.key, it.value), it.offset, it.timestamp, it.headers)
        for records in by_partition.values()
        for it in records
    ]
