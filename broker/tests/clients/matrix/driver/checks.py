"""The columns of the table. A check returns if the client passes, and raises if not."""

import re
import select
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest

from batches import CODECS
from clients import Client
from cluster import PASSWORD, SCRAM, USER, Cluster
from contract import Read, Record, Run, headers_for, next_offsets, show_runs
from program import Program, Refused
from witness import PARTITIONS, Witness, wait_until


class Mismatch(Exception):
    pass


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Mismatch(f"{what}: found {found!s:.300}, wanted {wanted!s:.300}")


def expect_each(what: str, found: Sequence[object], wanted: Sequence[object]) -> None:
    for number, pair in enumerate(zip_longest(found, wanted)):
        expect(f"{what}, number {number}", *pair)


def expect_refusal(what: str, pattern: str, act: Callable[[], object]) -> None:
    try:
        act()
    except Refused as refusal:
        if not re.search(pattern, str(refusal), re.IGNORECASE):
            raise Mismatch(f"{what} is refused for another reason: {refusal}") from refusal
    else:
        raise Mismatch(f"{what} is not refused")


def expect_soon(expectation: Callable[[], None]) -> None:
    """The node that a client asks may learn of a change after the others."""
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        with suppress(Mismatch, Refused):
            return expectation()
        time.sleep(0.1)
    return expectation()


def sample(label: str, count: int = 30) -> list[Record]:
    """Records for every partition, with a null value and one that spans blocks of each codec.

    Each shrinks even alone, since some clients send a batch as it is if it does not.
    """

    def value(number: int) -> bytes | None:
        repeats = 20_000 if number == 7 else 40
        return None if number == 4 else f"{label}-{number}.".encode() * repeats

    keys = (f"{label}-{number}-{'k' * 200}".encode() for number in range(count))
    return [Record(n % len(PARTITIONS), key, value(n)) for n, key in enumerate(keys)]


def in_order(reads: Iterable[Read]) -> list[Read]:
    """By partition, and within each as they were read."""
    return sorted(reads, key=lambda it: it.record.partition)


def expect_records(what: str, reads: Iterable[Read], records: Iterable[Record]) -> None:
    wanted = sorted(records, key=lambda it: it.partition)
    expect_each(what, [it.record for it in in_order(reads)], wanted)


@dataclass(frozen=True)
class Trial:
    """One cell of the table. Its topic, group and transactional id all bear its name."""

    name: str
    client: Client
    program: Program
    cluster: Cluster
    witness: Witness

    def produce(self, *runs: Run, codec: str = "none", **fields: object) -> None:
        self.program.ask("produce", topic=self.name, codec=codec, runs=show_runs(runs), **fields)

    def expect_to_consume(self, wanted: list[Read], **fields: object) -> None:
        fields = {"group": self.name, "isolation": "read_uncommitted", **fields}
        items = self.program.ask("consume", topic=self.name, count=len(wanted), **fields)
        expect_each("what it reads", in_order(map(Read.parse, items)), in_order(wanted))

    def round_trip(self, label: str, codec: str = "none", **fields: object) -> None:
        """The client writes records, and both it and the witness read them."""
        earlier, records = len(self.witness.read(self.name)), sample(label)
        began = time.time()
        self.produce(Run(records), codec=codec, **fields)
        ended = time.time()
        first_offset = earlier // len(PARTITIONS)
        reads = [it for it in self.witness.read(self.name) if it.offset >= first_offset]
        expect_records("what it wrote", reads, records)
        for read in reads:
            expect("headers", read.headers, headers_for(self.name))
            if not began - 1 < read.timestamp / 1000 < ended + 1:
                raise Mismatch(f"a record that was written at {began} is dated {read.timestamp}")
        self.expect_to_consume(reads, **fields)


def check_codec(codec: str, trial: Trial) -> None:
    trial.witness.create(trial.name)
    trial.round_trip(codec, codec)
    expect("stored codecs", {it.codec for it in trial.witness.batches(trial.name)}, {codec})


def check_compaction(trial: Trial) -> None:
    """The broker compresses the client's batches anew, and the client reads them and the gaps."""
    witness, topic = trial.witness, trial.name
    eager = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    witness.create(topic, eager)
    codecs = [it for it in CODECS if it not in trial.client.lacks]
    kept: list[Record] = []
    # Nothing is left of this producer's batches.
    trial.produce(Run(sample(codecs[-1], 3)), codec=codecs[-1])
    for codec in codecs:
        records = sample(codec, 12)
        stale = [it._replace(value=b"stale" * 40) for it in records]
        trial.produce(Run(stale + records), codec=codec)
        kept += records
    # These close the segments before them.
    last = sample("last", 3)
    witness.write(topic, last)
    wait_until(lambda: sum(it.records for it in witness.batches(topic)) <= len(kept + last))

    expect("stored codecs", {it.codec for it in witness.batches(topic)}, set(codecs))
    reads = witness.read(topic)
    expect_records("what is left", reads, kept + last)
    trial.expect_to_consume(reads)


def check_group(protocol: str, trial: Trial) -> None:
    """Two members share a topic. One commits and leaves, and the other goes on from there."""
    witness, name = trial.witness, trial.name
    witness.create(name)
    first, second = ([it for it in sample(label) if it.partition == 0] for label in "ab")
    fields: dict[str, object] = {"topic": name, "group": name, "isolation": "read_uncommitted"}
    if protocol != "classic":
        fields["protocol"] = protocol
    with closing(trial.program.twin()) as twin:
        members = [trial.program, twin]
        for member in members:
            member.tell("consume", count=len(first), **fields)
        for records, shares in ((first, [1, 2]), (second, [3])):
            while witness.group(name) != (protocol, shares):
                for member in select.select(members, [], [], 0.1)[0]:
                    raise Mismatch(f"a member ends before it has a record: {member.reply()}")
            witness.write(name, records)
            owner = select.select(members, [], [])[0][0]
            expect_records("what a member reads", map(Read.parse, owner.reply()), records)
            members.remove(owner)
    expect("committed offset", witness.committed(name).get(0), len(first + second))
    expect("the group after both have left", witness.group(name), (protocol, []))


def check_admin(trial: Trial) -> None:
    ask, topic = partial(trial.program.ask, topic=trial.name), trial.name

    def expect_topic(wanted: list[str] | None) -> None:
        wait_until(lambda: trial.witness.describe(topic) == wanted)
        expect_soon(lambda: expect("is listed", topic in ask("list"), wanted is not None))
        if wanted:
            expect_soon(lambda: expect("description", ask("describe"), wanted))

    create = partial(ask, "create", partitions=2, retention=7_000_000)
    create()
    expect_topic(["2", "7000000"])
    expect_refusal("a second topic of that name", "exists", create)
    ask("grow", partitions=5)
    ask("configure", retention=8_000_000)
    expect_topic(["5", "8000000"])
    ask("delete")
    expect_topic(None)


def read_committed(witness: Witness, topic: str, count: int) -> list[Read]:
    """A commit is acknowledged before its markers are written."""
    while len(reads := witness.read(topic, "read_committed")) < count:
        pass
    return reads


def check_transactions(trial: Trial) -> None:
    witness, name = trial.witness, trial.name
    witness.create(name)
    first, aborted, last = sample("first"), sample("aborted"), sample("last")
    runs = [Run(first, "commit"), Run(aborted, "abort"), Run(last, "commit")]
    trial.produce(*runs, transaction=name)

    everything = witness.read(name)
    expect_records("what it wrote", everything, first + aborted + last)
    committed = read_committed(witness, name, len(first + last))
    expect_records("what it committed", committed, first + last)
    trial.expect_to_consume(committed, isolation="read_committed")
    trial.expect_to_consume(everything, group=f"{name}-uncommitted")


def check_copy(trial: Trial) -> None:
    """The client copies a topic, and later what has been added to it."""
    witness, source, target = trial.witness, f"{trial.name}-source", trial.name
    witness.create(source)
    witness.create(target)
    written: list[Record] = []
    for records in (sample("first"), sample("resumed")):
        witness.write(source, records)
        written += records
        trial.program.ask(
            "copy",
            topic=source,
            target=target,
            count=len(records),
            group=target,
            transaction=target,
            isolation="read_committed",
            codec="none",
        )
        expect_records("the copy", read_committed(witness, target, len(written)), written)


def check_exactly_once(trial: Trial) -> None:
    check_copy(trial)
    witness, name = trial.witness, trial.name
    expect("transactional", {it.is_transactional for it in witness.batches(name)}, {True})
    ends = next_offsets(witness.read(f"{name}-source"))
    expect("committed offsets", witness.committed(name), ends)


def check_login(mechanisms: list[str], trial: Trial) -> None:
    trial.witness.create(trial.name)
    for mechanism in mechanisms:
        login = {
            "server": trial.cluster.secure_server,
            "authority": str(trial.cluster.authority),
            "mechanism": mechanism,
            "user": USER,
        }
        trial.round_trip(mechanism, password=PASSWORD, **login)
        list_topics = partial(trial.program.ask, "list", password="wrong", **login)
        expect_refusal("a wrong password", trial.client.refusal, list_topics)


@dataclass(frozen=True)
class Check:
    name: str
    title: str
    run: Callable[[Trial], None]


EXACTLY_ONCE = Check("exactly-once", "Exactly once", check_exactly_once)
OF_LIBRARIES = [
    *(Check(codec, codec, partial(check_codec, codec)) for codec in CODECS),
    Check("compacted", "Compacted", check_compaction),
    Check("group", "Group", partial(check_group, "classic")),
    Check("kip-848", "KIP-848", partial(check_group, "consumer")),
    Check("admin", "Admin", check_admin),
    Check("transactions", "Transactions", check_transactions),
    EXACTLY_ONCE,
    Check("plain", "PLAIN", partial(check_login, ["PLAIN"])),
    Check("scram", "SCRAM", partial(check_login, SCRAM)),
]
OF_FRAMEWORKS = [Check("copy", "Copy", check_copy), EXACTLY_ONCE]
