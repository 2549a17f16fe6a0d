#!/usr/bin/env python3
"""Times looking at runs: with many stored, in very large ones, and resuming a long one.

The large runs are really run, with `--sandbox none`, and stop at their last job so that `why` has
something to explain. The many are copies of two real runs. A command is timed from its launch to
its exit, and a request to `sekisho serve` until its last byte.
"""

import argparse
import json
import os
import secrets
import socket
import sqlite3
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

# `{run}` stands for the run's id.
RUN_COMMANDS = [
    "show {run}",
    "show {run} --json",
    "why {run}",
    "trace {run}",
    "trace {run} --json",
]
RUN_PATHS = [
    "/runs/{run}",
    "/runs/{run}/tree",
    "/runs/{run}/sends",
    "/api/runs/{run}",
    "/api/runs/{run}/why",
]
LIST_COMMANDS = [
    "runs",
    "runs --json",
    "runs --status failed --since 7d -n 20",
    "inbox",
]
LIST_PATHS = ["/", "/inbox", "/drift", "/api/runs"]
COUNTS = {"run": """echo '{"n": 1}'""", "result": {"fields": {"n": "integer"}}}

Workflow = dict[str, object]


def chain(jobs: int, last: str) -> Workflow:
    steps: dict[str, object] = {"j0": COUNTS}
    for job in range(1, jobs):
        work = COUNTS if job < jobs - 1 else {"run": last}
        steps[f"j{job}"] = {**work, "with": {"n": f"jobs.j{job - 1}.result.n"}}
    return {"name": "chain", "jobs": steps}


def fan_out(items: int) -> Workflow:
    job = {
        **COUNTS,
        "run": f'test "$INPUT_N" != {items - 1}; {COUNTS["run"]}',
        "each": "inputs.items",
        "max_items": items,
        "with": {"n": "item"},
    }
    inputs = {"items": {"type": "json", "default": list(range(items))}}
    return {"name": "fan-out", "inputs": inputs, "jobs": {"all": job}}


@dataclass(frozen=True)
class Store:
    binary: Path
    folder: Path

    @property
    def env(self) -> dict[str, str]:
        state = str(self.folder / "state")
        return {
            "PATH": os.environ["PATH"],
            "SEKISHO_STATE": state,
            "SEKISHO_SANDBOX": "none",
        }

    def sekisho(self, command: str, *, exits: int = 0) -> bytes:
        argv = [str(self.binary), *command.split()]
        done = subprocess.run(
            argv, env=self.env, cwd=self.folder, capture_output=True, check=False
        )
        if done.returncode != exits:
            raise SystemExit(
                f"`{command}` exited with {done.returncode}: {done.stderr[-2000:]!r}"
            )
        return done.stdout

    def run(self, workflow: Workflow, *, exits: int, options: str = "") -> str:
        (self.folder / "flow").mkdir(parents=True, exist_ok=True)
        (self.folder / "flow/workflow.yaml").write_text(json.dumps(workflow, indent=1))
        printed = self.sekisho(f"run flow --quiet --json {options}", exits=exits)
        return str(json.loads(printed)["run"])

    def copy(self, run: str, times: int) -> None:
        with (
            closing(sqlite3.connect(self.folder / "state/journal.db")) as journal,
            journal,
        ):
            for _ in range(times):
                ids = {"old": run, "new": secrets.token_hex(6)}
                added = journal.execute(
                    "INSERT INTO runs (id, workflow, epoch, summary) SELECT :new, workflow, epoch,"
                    " replace(summary, :old, :new) FROM runs WHERE id = :old",
                    ids,
                )
                journal.execute(
                    "INSERT INTO messages SELECT :number, seq, replace(line, :old, :new)"
                    " FROM messages WHERE run = (SELECT number FROM runs WHERE id = :old)",
                    {**ids, "number": added.lastrowid},
                )

    @contextmanager
    def served(self) -> Iterator[Callable[[str], bytes]]:
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        token = secrets.token_hex(24)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.addheaders = [("Authorization", f"Bearer {token}")]

        def fetch(path: str) -> bytes:
            with opener.open(f"http://{address}{path}") as reply:
                return bytes(reply.read())

        argv = [str(self.binary), "serve", "--listen", address]
        env = {**self.env, "SEKISHO_SERVE_TOKEN": token}
        with subprocess.Popen(
            argv, env=env, cwd=self.folder, stderr=subprocess.PIPE
        ) as server:
            try:
                assert server.stderr
                server.stderr.readline()  # It listens before it says anything.
                yield fetch
            finally:
                server.terminate()


def row(store: str, what: str, seconds: list[float], size: str = "") -> None:
    median, slowest = statistics.median(seconds) * 1000, max(seconds) * 1000
    print(f"| {store} | {what} | {median:.0f} | {slowest:.0f} | {size} |", flush=True)


def time_each(
    label: str, ask: Callable[[str], bytes], questions: list[str], run: str, rounds: int
) -> None:
    for question in questions:
        seconds, answer = [], b""
        for _ in range(rounds):
            start = time.perf_counter()
            answer = ask(question.format(run=run))
            seconds.append(time.perf_counter() - start)
        row(
            label,
            f"`{question.format(run='RUN')}`",
            seconds,
            f"{len(answer) / 1000:,.0f}",
        )


def many_runs(store: Store, runs: int) -> None:
    store.copy(store.run(chain(5, "true"), exits=0), runs - runs // 10 - 1)
    store.copy(store.run(chain(5, "false"), exits=1), runs // 10 - 1)


def resuming(store: Store, jobs: int, rounds: int) -> None:
    """The last job prints the time and fails, so the run can be resumed again and again."""
    store.run(chain(jobs, "date +%s%N; false"), exits=1, options="--sandbox auto")
    seconds = []
    for _ in range(rounds):
        launch = time.time_ns()
        store.sekisho("resume last --quiet --sandbox auto", exits=1)
        reached = int(store.sekisho(f"logs last j{jobs - 1} --raw").split()[-1])
        seconds.append((reached - launch) / 1e9)
    row(
        f"a chain of {jobs:,}",
        "`resume RUN`, until the next job runs, confined",
        seconds,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path("target/release/sekisho"))
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--jobs", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument(
        "--no-serve", action="store_true", help="time only the commands"
    )
    parser.add_argument(
        "--stores", type=Path, help="keep the stores here, and use them again"
    )
    given = parser.parse_args()
    runs, jobs, rounds = given.runs, given.jobs, given.rounds
    stores: list[tuple[str, str, Callable[[Store], object]]] = [
        (f"{runs:,} runs", f"runs-{runs}", partial(many_runs, runs=runs)),
        (
            f"a chain of {jobs:,}",
            f"chain-{jobs}",
            lambda it: it.run(chain(jobs, "false"), exits=1),
        ),
        (
            f"a fan-out of {jobs:,}",
            f"fan-out-{jobs}",
            lambda it: it.run(fan_out(jobs), exits=1),
        ),
    ]

    print("| Stored | Asked | Median, ms | Slowest, ms | Answer, KB |")
    print("| --- | --- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as scratch:
        for label, name, make in stores:
            store = Store(
                given.binary.resolve(), (given.stores or Path(scratch)).resolve() / name
            )
            if not store.folder.exists():
                make(store)
            run = json.loads(store.sekisho("runs -n 1 --json"))["run"]
            time_each(label, store.sekisho, LIST_COMMANDS + RUN_COMMANDS, run, rounds)
            if not given.no_serve:
                with store.served() as fetch:
                    job = "all" if name.startswith("fan-out") else "j1"
                    paths = [*LIST_PATHS, *RUN_PATHS, "/runs/{run}/job?name=" + job]
                    time_each(label, fetch, paths, run, rounds)
        resuming(
            Store(given.binary.resolve(), Path(scratch) / "resume"), jobs // 10, rounds
        )


if __name__ == "__main__":
    main()
