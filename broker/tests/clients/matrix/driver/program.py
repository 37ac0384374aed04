"""A client's program, which answers one request after another."""

import subprocess
from pathlib import Path
from typing import IO

from contract import Request
from process import end, start


class Refused(Exception):
    """The client library has reported an error."""


class Program:
    def __init__(self, command: list[str], fields: Request, log: Path) -> None:
        self.command, self.fields, self.log = command, fields, log
        self.process: subprocess.Popen[str] | None = None
        self.verb = ""

    def twin(self) -> "Program":
        return Program(self.command, self.fields, self.log)

    def ask(self, verb: str, **fields: object) -> list[str]:
        self.tell(verb, **fields)
        return self.reply()

    def tell(self, verb: str, **fields: object) -> None:
        self.process = self.process or start(self.command, self.log, piped=True)
        self.verb = verb
        request = {"verb": verb, **self.fields, **fields}
        line = "\t".join(f"{name}={value}" for name, value in request.items())
        print(line, file=self.process.stdin, flush=True)

    def fileno(self) -> int:
        """Lets `select` wait for a reply."""
        return self.replies().fileno()

    def replies(self) -> IO[str]:
        assert self.process and self.process.stdout
        return self.process.stdout

    def reply(self) -> list[str]:
        match self.replies().readline().rstrip("\n").split("\t"):
            case ["ok", *items]:
                return items
            case ["error", message]:
                raise Refused(f"{self.verb}: {message}")
            case other:
                raise RuntimeError(f"{self.verb}: the program has ended, or gave no reply: {other}")

    def close(self) -> None:
        """The next request starts it again."""
        if self.process:
            end(self.process)
        self.process = None
