"""What the peers' scripts share: their arguments, the job, and the handshake with the harness.

`SCRIPT chain|fan-out N SECONDS` keeps its store in the current folder, and resumes the workflow if
the store already holds it. After SECONDS of work it says how many jobs it has run so far.
"""

import itertools
import json
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

SHAPE, N, SECONDS = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])
ITEMS = range(N - 1)  # Of a fan-out; the job that joins them is the Nth.
WIDTH = 8
Result = dict[str, int]
T = TypeVar("T")

_finished = itertools.count()
_cut_off = threading.Timer(SECONDS, lambda: print("@cut", next(_finished), flush=True))
_cut_off.daemon = True


def job(n: int) -> Result:
    result: Result = json.loads(subprocess.check_output(["job", str(n)]))
    next(_finished)
    return result


def join(results: Iterable[Result]) -> Result:
    """The last job of a fan-out. Like that of a chain, it gives N if all went well."""
    return job(len({result["n"] for result in results}))


def ready() -> None:
    print("@ready", flush=True)
    sys.stdin.readline()
    _cut_off.start()


def done(result: Result) -> None:
    _cut_off.cancel()
    print("@done", result["n"], flush=True)
    sys.stdin.readline()


def patiently(attempt: Callable[[], T]) -> T:
    """Calls `attempt` until the server behind it is up."""
    for _ in range(3000):
        with suppress(OSError):
            return attempt()
        time.sleep(0.02)
    return attempt()


def await_port(port: int) -> None:
    patiently(lambda: socket.create_connection(("127.0.0.1", port))).close()
