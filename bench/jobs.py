#!/usr/bin/env python3
"""Trivial jobs a second through `sekisho run`, beside `make`.

    python3 bench/jobs.py [--jobs 2000] [--rounds 5]

Needs a release build, `make` and a C compiler. The contestants take turns, and each figure is the
median of the rounds, from the start of the process to its exit. Sekisho hands each result on, checks
it against a schema and syncs it to a fresh journal. `make` only starts the same program.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WIDTH = 8
RESULT = {"fields": {"n": "integer"}}
JOB = r"""
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    const char *n = getenv("INPUT_N");
    return printf("{\"n\": %d}\n", (n ? atoi(n) : 0) + 1) < 0;
}
"""


def job(n: str, **keys: object) -> dict[str, object]:
    return {"run": ["./job"], "with": {"n": n}, "result": RESULT, **keys}


def write_chain(folder: Path, name: str, count: int) -> None:
    jobs = {f"j{i}": job(f"jobs.j{i - 1}.result.n" if i else "0") for i in range(count - 1)}
    jobs["last"] = job(f"jobs.j{count - 2}.result.n" if count > 1 else "0")
    (folder / f"{name}.json").write_text(json.dumps({"jobs": jobs}))
    rules = [f"j{i}: {f'j{i - 1}' if i else ''}; ./job" for i in reversed(range(count))]
    (folder / f"{name}.mk").write_text("\n".join(rules) + "\n")


def write_fan_out(folder: Path, name: str, count: int) -> None:
    workflow = {
        "inputs": {"items": {"type": "json", "default": list(range(count - 1))}},
        "jobs": {"each": job("item", each="inputs.items"), "last": job("size(jobs.each.results)")},
    }
    (folder / f"{name}.json").write_text(json.dumps(workflow))
    items = [f"j{i}" for i in range(count - 1)]
    rules = [f"last: {' '.join(items)}; ./job", *(f"{item}:; ./job" for item in items)]
    (folder / f"{name}.mk").write_text("\n".join(rules) + "\n")


def seconds(contestant: str, binary: Path, folder: Path, name: str, count: int) -> float:
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        if contestant == "make":
            command = ["make", "-rs", f"-j{WIDTH}", "-f", f"{name}.mk"]
        else:
            command = [str(binary), "run", f"{name}.json", "--json", "--quiet"]
            command += ["--jobs", str(WIDTH), "--sandbox", contestant, "--out", f"{scratch}/out"]
        env = {"PATH": "/usr/bin:/bin", "SEKISHO_STATE": f"{scratch}/state"}
        os.sync()
        start = time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, check=True)
        took = time.perf_counter() - start
    if contestant == "make":
        ran = len(done.stdout.splitlines())
    else:
        ran = json.loads(done.stdout)["jobs"]["last"]["result"]["n"]
    if ran != count:
        raise SystemExit(f"{contestant} ran {ran} of {count} jobs")
    return took


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/sekisho")
    arguments = parser.parse_args()
    contestants = ["full", "none", "make"]
    workloads = [
        ("chain", write_chain, arguments.jobs),
        ("fan-out", write_fan_out, arguments.jobs),
        ("one", write_chain, 1),
    ]
    print("| Work | `full` sandbox | no sandbox | make |\n| --- | --: | --: | --: |")
    # Under `target`, since the temp folder may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as scratch:
        folder = Path(scratch, "flow")
        folder.mkdir()
        compiler = ["cc", "-O2", "-static", "-xc", "-", "-o", str(folder / "job")]
        subprocess.run(compiler, input=JOB, text=True, check=True)
        for name, write, count in workloads:
            write(folder, name, count)
            times: defaultdict[str, list[float]] = defaultdict(list)
            for _ in range(arguments.rounds):
                for who in contestants:
                    times[who].append(seconds(who, arguments.binary.resolve(), folder, name, count))
            medians = [statistics.median(times[who]) for who in contestants]
            cells = [f"{count / s:,.0f}/s" if count > 1 else f"{s * 1000:.0f} ms" for s in medians]
            print(f"| {name}, {count:,} job(s) | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
