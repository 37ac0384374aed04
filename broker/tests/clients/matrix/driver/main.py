"""Runs client libraries against a cluster of its own, and prints what works as a table."""

import argparse
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import cluster
from checks import OF_FRAMEWORKS, OF_LIBRARIES, Check, Trial
from clients import FRAMEWORKS, LIBRARIES, MATRIX, Client
from process import time_limit
from program import Program, Refused
from witness import Witness

PASS, FAIL, LACKING = "pass", "**FAIL**", "-"
REPOSITORY = MATRIX.parents[3]


def parse_arguments() -> argparse.Namespace:
    clients = [it.name for it in LIBRARIES + FRAMEWORKS]
    checks = list(dict.fromkeys(it.name for it in OF_LIBRARIES + OF_FRAMEWORKS))
    parser = argparse.ArgumentParser("run", description=__doc__)
    add = parser.add_argument
    add(
        "clients", nargs="*", metavar="CLIENT", help=f"{', '.join(clients)}; default: the libraries"
    )
    add("--frameworks", action="store_true", help="also run Flink, which is large")
    add(
        "--checks",
        nargs="+",
        choices=checks,
        default=checks,
        metavar="CHECK",
        help=", ".join(checks),
    )
    add("--seconds", type=int, default=120, help="the time limit of one check (default: 120)")
    which = parser.add_mutually_exclusive_group().add_argument
    which("--corelane", type=Path, metavar="BINARY", help="default: a release build of this tree")
    which("--kafka", action="store_true", help=f"run against Apache Kafka {cluster.KAFKA_VERSION}")
    arguments = parser.parse_args()
    for unknown in set(arguments.clients) - set(clients):
        parser.error(f"there is no client '{unknown}'; choose from {', '.join(clients)}")
    if arguments.corelane and not arguments.corelane.is_file():
        parser.error(f"{arguments.corelane} is not a file; give the path of the corelane binary")
    arguments.clients = arguments.clients or [it.name for it in LIBRARIES]
    arguments.clients += [it.name for it in FRAMEWORKS if arguments.frameworks]
    return arguments


def choose_launcher(arguments: argparse.Namespace) -> cluster.Launcher:
    if arguments.kafka:
        return cluster.kafka()
    if arguments.corelane:
        return cluster.corelane(arguments.corelane.resolve())
    manifest = f"--manifest-path={REPOSITORY}/Cargo.toml"
    cargo = ["cargo", "run", "--quiet", "--release", manifest, "--bin=corelane", "--"]
    print("Building Corelane", file=sys.stderr)
    subprocess.run([*cargo, "--version"], stdout=sys.stderr, check=True)
    return cluster.Launcher([*cargo, "format"], [*cargo, "start"])


def run_cell(check: Check, trial: Trial, seconds: int) -> str:
    if check.name in trial.client.lacks:
        return LACKING
    began = time.monotonic()
    try:
        with time_limit(seconds):
            check.run(trial)
    except Exception as error:  # noqa: BLE001 (whatever goes wrong fails this cell alone)
        print(f"{trial.name}: FAIL: {error}", file=sys.stderr)
        with trial.program.log.open("a") as log:
            traceback.print_exc(file=log)
        # It may still be at work on the request.
        trial.program.close()
        return FAIL
    print(f"{trial.name}: pass ({time.monotonic() - began:.1f} s)", file=sys.stderr)
    return PASS


def version_of(program: Program) -> str:
    try:
        return program.ask("version")[0]
    except (Refused, RuntimeError) as error:
        print(f"{program.log.stem}: FAIL: {error}", file=sys.stderr)
        program.close()
        return FAIL


def run_row(
    client: Client, command: list[str], checks: list[Check], nodes: cluster.Cluster, seconds: int
) -> list[str]:
    fields, log = {"server": nodes.servers[0], **client.fields}, nodes.folder / f"{client.name}.log"
    witness = Witness(nodes.servers)
    with closing(Program(command, fields, log)) as program:
        row = [client.title, version_of(program)]
        for check in checks:
            trial = Trial(f"{client.name}-{check.name}", client, program, nodes, witness)
            row.append(run_cell(check, trial, seconds))
    return row


def print_table(titles: list[str], rows: Iterable[list[str]]) -> None:
    lines = [f"| {' | '.join(cells)} |" for cells in (titles, *rows)]
    print(lines[0], "|---" * len(titles) + "|", *lines[1:], "", sep="\n", flush=True)


def main() -> None:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    tables = []
    for clients, checks in ((LIBRARIES, OF_LIBRARIES), (FRAMEWORKS, OF_FRAMEWORKS)):
        clients = [it for it in clients if it.name in arguments.clients]
        checks = [it for it in checks if it.name in arguments.checks]
        if clients and checks:
            tables.append((clients, checks))
    if not tables:
        sys.exit("none of these checks is for one of these clients")

    print("Fetching and compiling what is not in the cache yet", file=sys.stderr)
    commands = {client.name: client.command() for clients, _ in tables for client in clients}
    launcher, folder = choose_launcher(arguments), Path(tempfile.mkdtemp(prefix="client-matrix-"))
    failures = 0
    with cluster.running(launcher, folder) as nodes:
        with time_limit(arguments.seconds):
            Witness(nodes.servers).await_every_node()
        for clients, checks in tables:
            rows = [
                run_row(it, commands[it.name], checks, nodes, arguments.seconds) for it in clients
            ]
            print_table(["Client", "Version", *(it.title for it in checks)], rows)
            failures += sum(row.count(FAIL) for row in rows)
    if failures:
        sys.exit(f"{failures} failed; the logs and the data are in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
