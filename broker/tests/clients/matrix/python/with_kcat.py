"""kcat in the matrix."""

import json
import re
import signal
import subprocess

import librdkafka
from contract import HEADER, Record, Request, parse_runs, serve


def command(settings: dict[str, str], *arguments: str) -> list[str]:
    options = [f"-X{name}={value}" for name, value in settings.items()]
    return ["kcat", "-F/dev/null", "-b", settings["bootstrap.servers"], *options, *arguments]


def output_of(words: list[str], text: str = "") -> str:
    done = subprocess.run(words, input=text, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return done.stdout


def version(_: Request) -> list[str]:
    found = re.findall(r"Version (\S+) .*librdkafka (\S+)", output_of(["kcat", "-V"]))
    return [f"{kcat} (librdkafka {library})" for kcat, library in found]


def end_offset(request: Request, partition: int) -> int:
    settings = librdkafka.connection(request) | {"isolation.level": "read_uncommitted"}
    answer = output_of(command(settings, "-Q", "-t", f"{request['topic']}:{partition}:-1"))
    return int(answer.split()[-1])


def send(request: Request, partition: int, records: list[Record], ending: str) -> None:
    topic = request["topic"]
    options = ["-P", "-Z", "-K:", "-m30", f"-t{topic}", f"-p{partition}", f"-H{HEADER}={topic}"]
    words = command(librdkafka.producing(request), *options)
    lines = b"".join(b"%s:%s\n" % (it.key, it.value or b"") for it in records).decode()
    if ending != "abort":
        output_of(words, lines)
        return
    # kcat aborts when it is interrupted. Empty lines, which it skips, push out its last block.
    stored = end_offset(request, partition) + len(records)
    with subprocess.Popen(words, stdin=subprocess.PIPE, text=True) as kcat:
        print(lines, "\n" * 8192, sep="", file=kcat.stdin, flush=True)
        while end_offset(request, partition) < stored and kcat.poll() is None:
            pass
        kcat.send_signal(signal.SIGINT)


def produce(request: Request) -> None:
    for records, ending in parse_runs(request["runs"]):
        # One kcat writes to one given partition.
        for partition in sorted({it.partition for it in records}):
            send(request, partition, [it for it in records if it.partition == partition], ending)


def consume(request: Request) -> list[str]:
    options = ["-Z", "-f%p:%o:%T:%h:%k:%s\n", "-c", request["count"], "-G", request["group"]]
    words = command(librdkafka.consuming(request), *options, request["topic"])
    return output_of(words).splitlines()


def list_topics(request: Request) -> list[str]:
    listing = json.loads(output_of(command(librdkafka.connection(request), "-L", "-J")))
    return [topic["topic"] for topic in listing["topics"]]


if __name__ == "__main__":
    serve(version=version, produce=produce, consume=consume, list=list_topics)
