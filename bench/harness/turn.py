"""One turn of one contestant, with the one clock and the one gauge of memory that all are held to.

A turn has a bare environment, and pid and network namespaces of its own, in which this file is
process 1. So a contestant reaches only its own loopback, /proc lists just what it started, and all
of that is killed when the turn ends.
"""

import fcntl
import json
import os
import resource
import socket
import statistics
import struct
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

SAMPLE_SECONDS = 0.2
SYNC_CALLS = "fsync,fdatasync,syncfs,sync,msync"
QUIET = {"DO_NOT_TRACK": "1", "LANGSMITH_TRACING": "false", "RESTATE_DISABLE_TELEMETRY": "true"}


class Failure(Exception):
    """A contestant did not do the work, so there is no figure."""


@dataclass
class Turn:
    command: list[str]
    folder: str
    env: dict[str, str] = field(default_factory=dict)
    # Whether it is an engine that comes up first, and speaks as in `peers/common.py`.
    handshake: bool = False
    # "held" is the start of the job that JOB_HOLD names.
    until: Literal["result", "exit", "held"] = "result"
    exit_code: int = 0
    count_syncs: bool = False
    patience_seconds: float = 180

    def take(self, home: Path) -> "Outcome":
        home.mkdir(exist_ok=True)
        env = {"PATH": "/usr/bin:/bin", "HOME": str(home), "TMPDIR": str(home), "LANG": "C.UTF-8"}
        command = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
        command += ["--map-root-user"] if os.geteuid() else []
        command += [sys.executable, __file__, json.dumps(asdict(self))]
        os.sync()
        try:
            done = subprocess.run(
                command,
                cwd=self.folder,
                env=env | QUIET | self.env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=self.patience_seconds,
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            raise Failure(f"{self.command} took more than {error.timeout:.0f} s") from None
        if done.returncode:
            raise Failure(f"{self.command}:\n{done.stderr[-2000:]}")
        return Outcome(**json.loads(done.stdout))


@dataclass
class Outcome:
    # From the launch to the end of the turn.
    seconds: float = 0
    # The part of it that an engine took to come up, before it was handed the workflow.
    start_up_seconds: float = 0
    output: str = ""
    cut_off: bool = False
    syncs: int = 0
    resident_mb: float = 0
    proportional_mb: float = 0


def field_mb(path: Path, name: str) -> float:
    return int(path.read_text().partition(f"\n{name}:")[2].split()[0]) / 1024


class Memory:
    """Samples of each process's peak resident size, and of its share of the pages that it maps."""

    def __init__(self) -> None:
        self.resident: list[dict[int, float]] = []
        self.proportional: list[dict[int, float]] = []

    def sample(self) -> None:
        resident, proportional = {}, {}
        for process in Path("/proc").glob("[0-9]*"):
            # It may end meanwhile.
            with suppress(OSError, IndexError):
                if (pid := int(process.name)) != os.getpid():
                    resident[pid] = field_mb(process / "status", "VmHWM")
                    proportional[pid] = field_mb(process / "smaps_rollup", "Pss")
        self.resident.append(resident)
        self.proportional.append(proportional)

    def watch(self) -> None:
        while True:
            time.sleep(SAMPLE_SECONDS)
            self.sample()


def peak(samples: list[dict[int, float]], main: int, main_peak: float = 0) -> float:
    """The most that the lasting processes held at once, and what the fleeting ones usually add.

    Their largest sum would not do: between `vfork` and `exec`, a child shows its parent's memory.
    """
    seen = Counter(pid for sample in samples for pid in sample)
    lasting, fleeting = [main_peak], []
    for sample in samples:
        others = {pid: size for pid, size in sample.items() if pid != main}
        kept = sum(size for pid, size in others.items() if seen[pid] > 1)
        lasting.append(max(main_peak, sample.get(main, 0)) + kept)
        fleeting.append(sum(others.values()) - kept)
    return max(lasting) + statistics.median(fleeting or [0])


def await_held_job(process: subprocess.Popen[str]) -> float:
    """When it started, by its own account: see `job.c`."""
    while process.poll() is None:
        time.sleep(0.05)
        for name in Path("/proc").glob("[0-9]*/comm"):
            with suppress(OSError):
                if (text := name.read_text()).startswith("@"):
                    return int(text[1:], 16) / 1e6
    sys.exit("it ended before the held job")


def expect(process: subprocess.Popen[str], *words: str) -> list[str]:
    for line in process.stdout or []:
        if line.startswith(words):
            return line.split()
    sys.exit(f"it ended before {words[0]}")


def proceed(process: subprocess.Popen[str]) -> None:
    print(file=process.stdin, flush=True)


def measure(turn: Turn) -> Outcome:
    outcome, memory, main_peak = Outcome(), Memory(), 0.0
    command, trace = turn.command, Path.home() / "syncs"
    trace.write_text("")
    if turn.count_syncs:
        calls = f"-etrace={SYNC_CALLS}"
        command = [
            "strace",
            "-fqq",
            "--seccomp-bpf",
            "-esignal=none",
            calls,
            f"-o{trace}",
            *command,
        ]

    def syncs() -> int:
        return sum("sync" in line and "resumed" not in line for line in trace.open())

    threading.Thread(target=memory.watch, daemon=True).start()
    launch = time.monotonic()
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    if turn.handshake:
        expect(process, "@ready")
        outcome.syncs = -syncs()
        outcome.start_up_seconds = time.monotonic() - launch
        proceed(process)
    if turn.until == "held":
        return Outcome(seconds=await_held_job(process) - launch)
    if turn.handshake:
        word, outcome.output = expect(process, "@done", "@cut")
        outcome.cut_off = word == "@cut"
    if turn.until == "exit" or not turn.handshake:
        if turn.handshake:
            proceed(process)
        outcome.output += "".join(process.stdout or [])
        _, status, usage = os.wait4(process.pid, 0)
        if (exit_code := os.waitstatus_to_exitcode(status)) != turn.exit_code:
            sys.exit(f"exit code {exit_code}\n{outcome.output[:500]}")
        # It catches a peak after the last sample, but starts out at this process's own.
        if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
            main_peak = usage.ru_maxrss / 1024
    outcome.seconds = time.monotonic() - launch
    outcome.syncs += syncs()
    if turn.handshake:
        memory.sample()
    outcome.resident_mb = peak(memory.resident[:], process.pid, main_peak)
    outcome.proportional_mb = peak(memory.proportional[:], process.pid)
    return outcome


def raise_loopback() -> None:
    set_flags, up = 0x8914, 1  # SIOCSIFFLAGS, IFF_UP
    with socket.socket() as control:
        fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up))


if __name__ == "__main__":
    if os.getpid() != 1:
        sys.exit("this is a part of bench/run.py")
    raise_loopback()
    json.dump(asdict(measure(Turn(**json.loads(sys.argv[1])))), sys.stdout)
