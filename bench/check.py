#!/usr/bin/env python3
"""How long `sekisho check` takes on 1,000 and on 10,000 jobs.

    python3 bench/check.py [--binary PATH]

Needs a release build. Each figure is the median of five runs, from start to exit.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

SIZES = (1_000, 10_000)
ROUNDS = 5
HEAD = "defaults: { model: openai/m }\njobs:\n"
FIRST = "  j0: { prompt: Write., files: [a.md], result: { fields: { n: integer } } }\n"


def chain(n: int) -> str:
    return f"run: make, with: {{ x: jobs.j{n - 1}.result }}"


def typed(n: int) -> str:
    """No two expressions or schemas are the same, so that none is parsed only once."""
    return (
        f"prompt: 'Go on from ${{{{ with.x.name }}}}.', if: jobs.j{n - 1}.result.n < {n}, "
        f"with: {{ x: \"jobs.j{n - 1}.files['a.md']\" }}, files: [a.md], "
        f"result: {{ fields: {{ n: integer, f{n}: string }} }}"
    )


def approvals(n: int) -> str:
    """Drafts, each sent back or approved, and then published."""
    post = f"with: {{ x: jobs.j{n - n % 3}.files }}"
    return [
        f"prompt: Write., files: [a.md], needs: [j{n - 1}]",
        f"ask: Publish?, {post}, send_back: {{ to: j{n - 1} }}",
        f"run: make, {post}, needs: [j{n - 1}], irreversible: true",
    ][n % 3]


def mistakes(n: int) -> str:
    return f"run: make, needs: [k{n}], timeuot: 1s"


# Each with the exit code that it must give.
SHAPES: list[tuple[Callable[[int], str], int]] = [
    (chain, 0),
    (approvals, 0),
    (typed, 0),
    (mistakes, 2),
]


def seconds(binary: Path, workflow: Path, expected: int) -> float:
    start = time.perf_counter()
    done = subprocess.run([binary, "check", workflow], capture_output=True, check=False)
    elapsed = time.perf_counter() - start
    if done.returncode != expected:
        raise SystemExit(f"exit code {done.returncode}:\n{done.stderr.decode()[:2000]}")
    return elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).resolve().parent.parent / "target/release/sekisho"
    parser.add_argument("--binary", type=Path, default=default)
    binary = parser.parse_args().binary

    print("| Workflow | " + " | ".join(f"{size:,} jobs" for size in SIZES) + " |")
    with tempfile.TemporaryDirectory() as folder:
        workflow = Path(folder, "workflow.yaml")
        for job, expected in SHAPES:
            cells = [job.__name__]
            for size in SIZES:
                jobs = "".join(f"  j{n}: {{ {job(n)} }}\n" for n in range(1, size))
                workflow.write_text(HEAD + FIRST + jobs)
                times = [seconds(binary, workflow, expected) for _ in range(ROUNDS)]
                cells.append(f"{statistics.median(times) * 1000:.0f} ms")
            print("| " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main()
