"""What was measured, and on what."""

import json
import os
import platform
import shutil
import subprocess
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path

from .bench import Bench

PYTHON_PEERS = ("langgraph", "restate-sdk", "dbos", "temporalio", "litellm", "tensorzero")
NPM_PEERS = ("@restatedev/restate-server", "@anthropic-ai/sandbox-runtime")


def first_line(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True).splitlines()[0].strip()


def hardware(bench: Bench) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    disk = first_line("findmnt", "--noheadings", "--output=FSTYPE", "--target", bench.scratch)
    return (
        f"{len(os.sched_getaffinity(0))} cores of {next(names, platform.machine())}, "
        f"{memory:.0f} GB, {disk}, Linux {platform.release()}; load {os.getloadavg()[0]:.1f}"
    )


def versions(bench: Bench) -> Iterator[str]:
    yield first_line(bench.binary, "--version")
    yield from (first_line(tool, "--version") for tool in ("make", "bwrap") if shutil.which(tool))
    if not bench.peers:
        return
    folders = [str(folder) for folder in bench.peers.glob("*/lib/python*/site-packages")]
    found = {each.name.replace("_", "-"): each.version for each in distributions(path=folders)}
    yield from (f"{name} {found[name]}" for name in PYTHON_PEERS if name in found)
    if record := bench.installed("engines/temporal/conda-meta/temporalio-cli-*.json"):
        yield f"temporal {json.loads(record.read_text())['version']}"
    for name in NPM_PEERS:
        for pattern in ("*", "engines/*"):
            if package := bench.installed(f"{pattern}/node_modules/{name}/package.json"):
                yield f"{name} {json.loads(package.read_text())['version']}"
    if python := bench.installed("engines/bin/python"):
        yield first_line(python, "--version")
