#!/usr/bin/env python3
"""Runs Sekisho's benchmarks, beside whichever peers are installed, and prints Markdown.

    cargo build --release
    bench/install-peers.sh DIR
    python3 bench/run.py --peers DIR            # everything
    python3 bench/run.py --peers DIR peers      # the comparison alone, in about ten minutes
    python3 bench/run.py chain --only sekisho   # one row

Needs a C compiler, and user namespaces or root. It exits with 1 if a row gave no figure.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import compare, machine, wide
from harness.bench import HERE, Bench
from harness.table import Comparison, print_comparisons
from harness.turn import Failure

METHOD = """\
The contestants take turns, and each figure is the median of {rounds} round(s). All run the same \
static program, which adds one to a number, and start from an empty store on the same disk. \
Sekisho checks each result against a schema and syncs it before it is used. The peers run their \
jobs without a sandbox, through their Python SDKs. `make` and bubblewrap keep no record, so they \
are floors and not peers.

One clock, outside the contestants, runs from handing over the workflow to holding its result. So \
a peer's imports and server are up before it starts, while Sekisho's whole process counts. Cold \
start and resuming (after SIGKILL during the last job) count from the launch for all. Memory is \
the sum of the peak resident sizes of all processes. † marks a peer that was stopped after \
{seconds:g} s, and is credited with every job that it had run by then."""


def script(name: str, bench: Bench, *arguments: str) -> None:
    command = [sys.executable, str(HERE / name), "--binary", str(bench.binary), *arguments]
    if exit_code := subprocess.run(command, check=False).returncode:
        raise Failure(f"{name} exited with {exit_code}")


def gate(bench: Bench, *tables: str) -> None:
    peers = bench.installed("gateways")
    arguments = [*tables, "--rounds", str(bench.rounds), "--seconds", "2"]
    script("gate.py", bench, *arguments, *(["--peers", str(peers)] if peers else []))


def reading(bench: Bench) -> None:
    runs, jobs = bench.sized(10_000), bench.sized(20_000)
    script("reading.py", bench, "--runs", str(runs), "--jobs", str(jobs))


def cluster(bench: Bench) -> None:
    arguments = ["--rounds", str(bench.rounds), "--scale", str(bench.scale)]
    script("cluster.py", bench, *arguments, *(["--peers", str(bench.peers)] if bench.peers else []))


# These make one table.
COMPARISONS: dict[str, Callable[[Bench], list[Comparison]]] = {
    "chain": compare.chain,
    "fan-out": compare.fan_out,
    "cold-start": compare.cold_start,
    "memory": compare.memory,
    "resume": compare.resume,
    "syncs": compare.syncs,
    "exec": compare.confined_command,
}
# Each of these prints its own.
TABLES: dict[str, Callable[[Bench], None]] = {
    "gate": lambda bench: gate(bench, "rates"),
    "gate-wide": lambda bench: gate(bench, "streams", "conversation"),
    "commands": wide.commands,
    "check": partial(script, "check.py"),
    "many-jobs": wide.many_jobs,
    "large-file": wide.large_file,
    "small-files": wide.small_files,
    "reading": reading,
    "cluster": cluster,
}
GROUPS = {
    "peers": [*COMPARISONS, "gate"],
    "wide": ["many-jobs", "large-file", "small-files", "gate-wide", "reading"],
}


def report(bench: Bench, rows: list[str]) -> bool:
    """Prints the rows, and says whether each gave its figures."""
    failed = []

    def attempt(row: str, work: Callable[[], object]) -> None:
        start = time.monotonic()
        try:
            work()
            print(f"{row}: took {time.monotonic() - start:.0f} s", file=sys.stderr)
        except Failure as failure:
            print(f"{row}: {failure}", file=sys.stderr)
            failed.append(row)

    print(f"Machine: {machine.hardware(bench)}.\n")
    print(f"Versions: {', '.join(machine.versions(bench))}.", flush=True)
    lines: list[Comparison] = []

    def add_lines(row: str) -> None:
        lines.extend(COMPARISONS[row](bench))

    for row in filter(COMPARISONS.__contains__, rows):
        attempt(row, partial(add_lines, row))
    if lines:
        print("\n## Beside the peers\n")
        print_comparisons(lines)
        print("\n" + METHOD.format(rounds=bench.rounds, seconds=bench.cut_off_seconds))
    for row in filter(TABLES.__contains__, rows):
        print(f"\n## `{row}`\n", flush=True)
        attempt(row, partial(TABLES[row], bench))
    if failed:
        print(f"\nThese gave no figure: {', '.join(failed)}.")
    return not failed


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    known = [*COMPARISONS, *TABLES]
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=", ".join([*known, *GROUPS]))
    add("--binary", type=Path, default=HERE.parent / "target/release/sekisho")
    add("--peers", type=Path, metavar="DIR", help="as given to install-peers.sh")
    add("--only", default="", metavar="NAME,…", help="contestants, such as `full,langgraph`")
    add("--rounds", type=int, default=3)
    add("--cut-off", type=float, default=6, metavar="SECONDS", help="for a peer's run")
    add("--scale", type=float, default=1, help="multiplies the numbers of jobs, files and bytes")
    # Not the temp folder: it may be in memory, where a sync costs nothing.
    add("--scratch", type=Path, default=HERE.parent / "target", metavar="DIR", help="on a disk")
    given = parser.parse_intermixed_args()
    rows = [row for name in given.rows or known for row in GROUPS.get(name, [name])]
    if unknown := [row for row in rows if row not in known]:
        parser.error(f"no such row: {', '.join(unknown)}")
    for path in (given.binary, given.peers, given.scratch):
        if path and not path.exists():
            parser.error(f"{path} does not exist")

    with tempfile.TemporaryDirectory(dir=given.scratch.resolve(), prefix="bench") as scratch:
        bench = Bench(
            binary=given.binary.resolve(),
            peers=given.peers and given.peers.resolve(),
            scratch=Path(scratch),
            rounds=given.rounds,
            cut_off_seconds=given.cut_off,
            scale=given.scale,
            only=tuple(filter(None, given.only.split(","))),
        )
        sys.exit(not report(bench, rows))


if __name__ == "__main__":
    main()
