"""The headers of the batches that a broker has stored, which no client library shows."""

import socket
import struct
from typing import NamedTuple

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
# The first version that may carry zstd.
FETCH, VERSION = 1, 10
NOT_LEADER = 6
MAX_BYTES = 1 << 26
# Base offset, length, attributes, last offset delta and record count.
HEADER = struct.Struct(">qi9xhi30xi")


class NotServed(Exception):
    pass


class Batch(NamedTuple):
    codec: str
    is_transactional: bool
    records: int
    next_offset: int


def parse(data: bytes) -> list[Batch]:
    batches, at = [], 0
    while at < len(data):
        base, length, attributes, last, records = HEADER.unpack_from(data, at)
        batches.append(Batch(CODECS[attributes & 7], attributes & 16 > 0, records, base + last + 1))
        at += 12 + length
    return batches


def fetch(connection: socket.socket, topic: str, partition: int, offset: int) -> bytes | None:
    """Gives nothing if this node knows the partition and does not lead it."""
    name = struct.pack(">h", len(topic)) + topic.encode()
    request = (
        struct.pack(">hhih", FETCH, VERSION, 0, 0)
        # A consumer that does not wait, reads what is uncommitted, and wants no session.
        + struct.pack(">iiiibii", -1, 0, 0, MAX_BYTES, 0, 0, -1)
        + struct.pack(">i", 1)
        + name
        + struct.pack(">iiiqqii", 1, partition, -1, offset, -1, MAX_BYTES, 0)
    )
    connection.sendall(struct.pack(">i", len(request)) + request)
    with connection.makefile("rb") as stream:
        reply = stream.read(int.from_bytes(stream.read(4), "big"))
    up_to_records = struct.Struct(f">18x{len(name)}x8xh32x")
    (error,) = up_to_records.unpack_from(reply)
    if error == NOT_LEADER:
        return None
    if error:
        raise NotServed(f"a fetch of {topic}-{partition} got the error code {error}")
    return reply[up_to_records.size :]


def stored_on(server: str, topic: str, partition: int) -> list[Batch] | None:
    host, port = server.split(":")
    batches: list[Batch] = []
    with socket.create_connection((host, int(port))) as connection:
        offset = 0
        while data := fetch(connection, topic, partition, offset):
            batches += parse(data)
            offset = batches[-1].next_offset
    return None if data is None else batches


def stored(servers: list[str], topic: str, partition: int) -> list[Batch]:
    """Raises unless every node knows the partition and one leads it."""
    for batches in [stored_on(server, topic, partition) for server in servers]:
        if batches is not None:
            return batches
    raise NotServed(f"no node leads {topic}-{partition}")
