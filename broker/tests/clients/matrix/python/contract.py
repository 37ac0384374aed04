"""What the driver and the Python clients say to each other. docs/clients.md has the contract."""

import sys
import traceback
from collections.abc import Callable, Iterable
from typing import NamedTuple

HEADER = "topic"
SETTING = "retention.ms"

Request = dict[str, str]
Verb = Callable[[Request], Iterable[object] | None]


class Record(NamedTuple):
    partition: int
    key: bytes
    value: bytes | None

    @staticmethod
    def parse(item: str) -> "Record":
        partition, key, value = item.split(":")
        return Record(int(partition), key.encode(), None if value == "NULL" else value.encode())

    def key_and_value(self) -> str:
        return f"{self.key.decode()}:{'NULL' if self.value is None else self.value.decode()}"


class Run(NamedTuple):
    """Records that are sent together. In a transaction, `ending` is "commit" or "abort"."""

    records: list[Record]
    ending: str = ""


class Read(NamedTuple):
    record: Record
    offset: int
    timestamp: int
    headers: list[tuple[str, bytes]]

    @staticmethod
    def parse(item: str) -> "Read":
        partition, offset, timestamp, headers, rest = item.split(":", 4)
        pairs = (header.split("=") for header in headers.split(",") if header)
        record = Record.parse(f"{partition}:{rest}")
        return Read(record, int(offset), int(timestamp), [(k, v.encode()) for k, v in pairs])

    def __str__(self) -> str:
        headers = ",".join(f"{name}={value.decode()}" for name, value in self.headers)
        place = f"{self.record.partition}:{self.offset}:{self.timestamp}"
        return f"{place}:{headers}:{self.record.key_and_value()}"


def headers_for(topic: str) -> list[tuple[str, bytes]]:
    return [(HEADER, topic.encode())]


def show_runs(runs: Iterable[Run]) -> str:
    return ";".join(
        ",".join([ending, *(f"{it.partition}:{it.key_and_value()}" for it in records)])
        for records, ending in runs
    )


def parse_runs(text: str) -> list[Run]:
    runs = (run.split(",") for run in text.split(";"))
    return [Run([Record.parse(item) for item in items], ending) for ending, *items in runs]


def next_offsets(reads: Iterable[Read]) -> dict[int, int]:
    """Where a consumer goes on in each partition."""
    return {read.record.partition: read.offset + 1 for read in reads}


def serve(**verbs: Verb) -> None:
    for line in sys.stdin:
        request = dict(field.split("=", 1) for field in line.rstrip("\n").split("\t"))
        try:
            reply = ["ok", *(verbs[request["verb"]](request) or [])]
        except Exception as error:  # noqa: BLE001 (the driver judges it)
            traceback.print_exc()
            reply = ["error", " ".join(f"{type(error).__name__}: {error}".split())]
        print(*reply, sep="\t", flush=True)
