"""Child processes that never outlive their parent, and ports for them to listen on."""

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


class Process:
    """A program in a process group of its own, with its output appended to a log.

    The group's leader is a shell that reads a pipe from this process. However this process ends, the pipe
    closes and the shell kills the group.
    """

    def __init__(
        self,
        command: Sequence[str],
        log: Path,
        environment: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ):
        self.log = log
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", "read _; kill -9 0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        with log.open("ab") as output:
            self._program = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=cwd or log.parent,
                env=environment,
                process_group=self._guard.pid,
            )
        self.pid = self._program.pid

    @property
    def exit_code(self) -> int | None:
        return self._program.poll()

    def send(self, number: signal.Signals) -> None:
        self._program.send_signal(number)

    def kill(self) -> None:
        """SIGKILL the program and its children, as the end of a container does."""
        if self._guard.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._guard.pid, signal.SIGKILL)
            self._guard.communicate()
        self._program.wait()

    def check_running(self) -> None:
        """Raise RuntimeError, with the end of the log, if the program has exited."""
        if self.exit_code is not None:
            name = Path(self._program.args[0]).name
            raise RuntimeError(f"{name} exited with code {self.exit_code}:\n{tail(self.log)}")


def tail(log: Path, lines: int = 30) -> str:
    """Return the last lines of a log."""
    return "\n".join(log.read_text(errors="replace").splitlines()[-lines:])


class Port:
    """A free loopback port, kept from everyone who asks the kernel for one until it is released."""

    def __init__(self) -> None:
        self._socket = socket.socket()
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.bind(("127.0.0.1", 0))
        self.number: int = self._socket.getsockname()[1]
        # Only Linux lets a server listen on a port that another socket is merely bound to.
        if sys.platform != "linux":
            self.release()

    def release(self) -> None:
        self._socket.close()


@dataclass
class CommandError(Exception):
    """A command exited with an error."""

    command: str
    code: int
    stderr: str
    stdout: str

    def __str__(self) -> str:
        return f"`{self.command}` exited with code {self.code}: {(self.stderr or self.stdout).strip()}"


async def run(*command: str | Path, stdin: str = "", environment: Mapping[str, str] | None = None) -> str:
    """Run a command and return its output. Raises CommandError if it fails."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *command,
        stdin=pipe if stdin else asyncio.subprocess.DEVNULL,
        stdout=pipe,
        stderr=pipe,
        env=environment,
    )
    try:
        stdout, stderr = await process.communicate(stdin.encode() or None)
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        words = " ".join([Path(command[0]).name, *map(str, command[1:])])
        raise CommandError(words, process.returncode, stderr.decode(errors="replace"), stdout.decode())
    return stdout.decode()
