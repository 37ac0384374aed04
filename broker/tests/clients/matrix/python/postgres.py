"""A throwaway PostgreSQL server, whose changes Debezium captures."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ports import HOST, free_ports

USER = DATABASE = "postgres"


def tool(name: str) -> str:
    """Debian keeps the server's programs off the PATH."""
    found = shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default="")
    if not found:
        raise FileNotFoundError(f"there is no {name}; install PostgreSQL (apt install postgresql)")
    return str(found)


def address(port: int) -> list[str]:
    return [f"--host={HOST}", f"--port={port}", f"--username={USER}", f"--dbname={DATABASE}"]


def execute(port: int, statements: str) -> None:
    psql = [tool("psql"), "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", *address(port)]
    subprocess.run(psql, input=statements, stdout=sys.stderr, text=True, check=True)


@contextmanager
def running() -> Iterator[int]:
    """Gives its port."""
    # It refuses to run as root.
    owner = "nobody" if os.geteuid() == 0 else None
    (port,) = free_ports(1)
    settings = {
        "listen_addresses": HOST,
        "port": port,
        "unix_socket_directories": "",
        "wal_level": "logical",
    }
    with tempfile.TemporaryDirectory() as folder:
        if owner:
            shutil.chown(folder, owner)
        initdb = [tool("initdb"), "--no-sync", "--auth=trust", f"--username={USER}", folder]
        subprocess.run(initdb, stdout=sys.stderr, user=owner, cwd="/", check=True)
        command = [tool("postgres"), "-D", folder, *(f"--{k}={v}" for k, v in settings.items())]
        with subprocess.Popen(command, stdout=sys.stderr, user=owner, cwd="/") as server:
            try:
                while subprocess.call([tool("pg_isready"), "--quiet", *address(port)]) != 0:
                    if server.poll() is not None:
                        raise RuntimeError("PostgreSQL did not start")
                    time.sleep(0.1)
                yield port
            finally:
                server.send_signal(signal.SIGQUIT)
