#!/usr/bin/env python3
"""Measures workers on a PostgreSQL of its own, and prints Markdown.

    python3 bench/cluster.py --binary target/release/sekisho [--peers DIR]

Needs PostgreSQL's server programs and a C compiler. The database has its default settings, so it
syncs every commit, and it shares this machine with the workers. The clock runs from launching
`sekisho run --detach` until the run is published. Jobs are in the `full` sandbox.
"""

import argparse
import json
import os
import shutil
import signal
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import compare
from harness.bench import HERE, WIDTH, Bench, Place
from harness.engines import Sekisho, Shape, engines
from harness.table import alternate, number, print_head, print_row
from harness.turn import Failure

SLOTS = 4
JOBS_PER_SLOT = 10
TRIVIAL_JOBS: dict[Shape, int] = {"fan-out": 2000, "chain": 500}
PATIENCE_SECONDS = 180
# PostgreSQL will not run as root.
USER = 65534 if os.geteuid() == 0 else None


@dataclass
class Database:
    url: str
    server: subprocess.Popen[str]
    programs: Path

    def ask(self, sql: str) -> int:
        return int(
            subprocess.check_output([self.programs / "psql", self.url, "-XAtc", sql])
        )

    def totals(self) -> list[float]:
        """Transactions that wrote, all transactions, bytes of log, and seconds of ended backends."""
        while self.ask(
            "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'sekisho'"
        ):
            time.sleep(0.05)
        stat = (
            Path(f"/proc/{self.server.pid}/stat").read_text().rpartition(")")[2].split()
        )
        return [
            self.ask("SELECT pg_snapshot_xmax(pg_current_snapshot())"),
            self.ask(
                "SELECT xact_commit FROM pg_stat_database WHERE datname = 'postgres'"
            ),
            self.ask("SELECT pg_current_wal_lsn() - '0/0'"),
            (int(stat[13]) + int(stat[14])) / os.sysconf("SC_CLK_TCK"),
        ]


@dataclass
class Taken:
    jobs_per_second: float
    per_job: list[float]


def wait_until(what: str, holds: Callable[[], bool]) -> None:
    give_up_at = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        if time.monotonic() > give_up_at:
            raise Failure(f"gave up waiting until {what}")
        time.sleep(0.005)


@contextmanager
def database(parent: Path) -> Iterator[Database]:
    on_path = shutil.which("initdb")
    found = (
        Path(on_path)
        if on_path
        else max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    )
    programs = found.resolve().parent
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        if USER:
            os.chown(folder, USER, USER)
        start = partial(
            subprocess.Popen, user=USER, cwd=folder, stdout=subprocess.DEVNULL
        )
        if start(
            [programs / "initdb", "-D", "data", "-U", "bench", "-A", "trust"]
        ).wait():
            raise Failure("initdb failed")
        options = ["-D", "data", "-h", "127.0.0.1", "-p", port, "-k", ""]
        with start(
            [programs / "postgres", *options], stderr=subprocess.DEVNULL
        ) as server:
            try:
                ready = [
                    str(programs / "pg_isready"),
                    "-q",
                    "-h",
                    "127.0.0.1",
                    "-p",
                    port,
                ]
                wait_until("PostgreSQL is up", lambda: not subprocess.call(ready))
                yield Database(
                    f"postgres://bench@127.0.0.1:{port}/postgres", server, programs
                )
            finally:
                server.send_signal(signal.SIGINT)


@contextmanager
def worker(place: Place, env: dict[str, str], index: int, slots: int) -> Iterator[None]:
    command = [str(place.binary), "worker", "--jobs", str(slots), "--sandbox", "full"]
    own = env | {"SEKISHO_STATE": str(place.root / f"worker-{index}")}
    with subprocess.Popen(
        command, env=own, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            said = process.stderr.readline() if process.stderr else ""
            if "takes jobs" not in said:
                raise Failure(f"a worker said: {said}")
            yield
        finally:
            process.terminate()
            process.communicate()


def run(
    bench: Bench,
    db: Database,
    write: Callable[[Place], object],
    jobs: int,
    workers: int,
    slots: int,
) -> Taken:
    with bench.place() as place:
        write(place)
        env = {
            "PATH": "/usr/bin:/bin",
            "SEKISHO_STATE": str(place.state),
            "SEKISHO_JOURNAL": f"{db.url}?schema=run_{time.monotonic_ns()}",
            "SEKISHO_BLOBS": str(place.root / "shared"),
        }
        sekisho = partial(subprocess.check_output, env=env, stderr=subprocess.DEVNULL)
        sekisho([place.binary, "runs"])
        before = db.totals()
        with ExitStack() as running:
            for index in range(workers):
                running.enter_context(worker(place, env, index, slots))
            start = time.monotonic()
            sekisho([place.binary, "run", place.work, "--detach", "--out", place.out])
            wait_until("the run is published", (place.out / "latest").exists)
            seconds = time.monotonic() - start
        per_job = [
            (late - early) / jobs
            for early, late in zip(before, db.totals(), strict=True)
        ]
        manifest = json.loads((place.out / "latest/manifest.json").read_text())[
            "jobs"
        ].values()
        done = sum(len(job.get("results", [job])) for job in manifest)
        if done != jobs:
            raise Failure(f"{done} of {jobs} jobs have a result")
        return Taken(jobs / seconds, per_job)


def rate(rounds: list[Taken]) -> float:
    return statistics.median(taken.jobs_per_second for taken in rounds)


def scaling(bench: Bench, db: Database) -> list[Taken]:
    def take(workers: int) -> Taken:
        jobs = workers * SLOTS * bench.sized(JOBS_PER_SLOT)
        workflow = {
            "jobs": {"nap": {"each": str(list(range(jobs))), "run": ["sleep", "1"]}}
        }
        return run(
            bench,
            db,
            partial(Sekisho("full").run, workflow=workflow),
            jobs,
            workers,
            SLOTS,
        )

    taken = alternate({str(n): partial(take, n) for n in (1, 2, 4, 8)}, bench.rounds)
    print_head(
        f"Workers, each with {SLOTS} one-second jobs at a time", "jobs/s", "Of linear"
    )
    for workers, rounds in taken.items():
        share = rate(rounds) / rate(taken["1"]) / int(workers)
        print_row(workers, number(rate(rounds)), f"{share:.1%}")
    return taken["8"]


def trivial(bench: Bench, db: Database) -> dict[str, list[Taken]]:
    peer = next(
        (engine for engine in engines(bench) if engine.name == "Temporal"), None
    )
    print_head(
        f"Trivial jobs, {WIDTH} at a time", "2 workers, jobs/s", "Temporal", "Ratio"
    )
    ours = {}
    for shape, usual in TRIVIAL_JOBS.items():
        jobs = bench.sized(usual)
        write = partial(Sekisho("full").start, shape=shape, jobs=jobs)
        turns = {"ours": partial(run, bench, db, write, jobs, 2, WIDTH // 2)}
        if peer:
            turns["peer"] = partial(
                peers_turn, partial(compare.run, bench, peer, shape, jobs)
            )
        taken = alternate(turns, bench.rounds)
        ours[f"Trivial {shape}"] = taken["ours"]
        rates = [rate(rounds) for rounds in taken.values()]
        beside = (
            [number(rates[1]), f"{rates[0] / rates[1]:.1f}"]
            if peer
            else ["not installed", ""]
        )
        print_row(f"{shape.capitalize()} of {jobs:,}", number(rates[0]), *beside)
    return ours


def peers_turn(take: Callable[[], compare.Run]) -> Taken:
    taken = take()
    return Taken(
        taken.jobs / (taken.outcome.seconds - taken.outcome.start_up_seconds), []
    )


def costs(taken: dict[str, list[Taken]]) -> None:
    print_head(
        "For each job", "Commits that write", "All transactions", "WAL, KB", "CPU, ms"
    )
    for name, rounds in taken.items():
        columns = zip(*(each.per_job for each in rounds), strict=True)
        writes, transactions, log, seconds = map(statistics.median, columns)
        print_row(name, *map(number, (writes, transactions, log / 1e3, seconds * 1e3)))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--binary", type=Path, default=HERE.parent / "target/release/sekisho")
    add("--peers", type=Path, metavar="DIR", help="as given to install-peers.sh")
    add("--rounds", type=int, default=3)
    add(
        "--cut-off",
        type=float,
        default=10,
        metavar="SECONDS",
        help="for Temporal's run",
    )
    add("--scale", type=float, default=1, help="multiplies the numbers of jobs")
    # Not the temp folder: it may be in memory, where a sync costs nothing.
    add(
        "--scratch",
        type=Path,
        default=Path("/var/tmp"),
        metavar="DIR",
        help="on a disk",
    )
    given = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(dir=given.scratch) as scratch,
        database(given.scratch) as db,
    ):
        bench = Bench(
            binary=given.binary.resolve(),
            peers=given.peers and given.peers.resolve(),
            scratch=Path(scratch).resolve(),
            rounds=given.rounds,
            cut_off_seconds=given.cut_off,
            scale=given.scale,
            only=(),
        )
        slow = scaling(bench, db)
        print()
        fast = trivial(bench, db)
        print()
        costs({"One-second jobs on 8 workers": slow} | fast)


if __name__ == "__main__":
    main()
