#!/usr/bin/env python3
"""How long `sekisho check` takes on 1,000 and on 10,000 jobs, and how much memory.

    python3 bench/check.py [--binary PATH] [SHAPE...]

Needs a release build. Each figure is the median of five runs, from start to exit. Wherever a shape
has expressions or schemas, no two are the same, so that none is parsed only once.
"""

import argparse
import os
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
INNER = """\
inputs: { n: integer }
jobs:
  add: { run: make, with: { n: inputs.n }, result: { fields: { n: integer } } }
outputs: { n: jobs.add.result.n }
"""
INNER_FILES = 500


def chain(n: int) -> str:
    return f"{{ run: make, with: {{ x: jobs.j{n - 1}.result }} }}"


def typed(n: int) -> str:
    return (
        f"{{ prompt: 'Go on from ${{{{ with.x.name }}}}.', if: jobs.j{n - 1}.result.n < {n}, "
        f"with: {{ x: \"jobs.j{n - 1}.files['a.md']\" }}, files: [a.md], "
        f"result: {{ fields: {{ n: integer, f{n}: string }} }} }}"
    )


def approvals(n: int) -> str:
    """Drafts, each sent back or approved, and then published."""
    post = f"with: {{ x: jobs.j{n - n % 3}.files }}"
    return [
        f"{{ prompt: Write., files: [a.md], needs: [j{n - 1}] }}",
        f"{{ ask: Publish?, {post}, send_back: {{ to: j{n - 1} }} }}",
        f"{{ run: make, {post}, needs: [j{n - 1}], irreversible: true }}",
    ][n % 3]


def fan_in(n: int) -> str:
    """Every 500th job reads all those since the last."""
    if n % 500 < 499:
        return "{ prompt: Count., result: { fields: { n: integer } } }"
    reads = "".join(f"\n      n{m}: jobs.j{m}.result.n" for m in range(n - 499, n))
    return f"\n    run: make\n    with:{reads}"


def prompts(n: int) -> str:
    return f"""
    with:
      last: jobs.j{n - 1}.result
    prompt: |
      You are at step {n} of run ${{{{ run.id }}}}. The last step counted ${{{{ with.last.n }}}}.
      That is ${{{{ with.last.n > {n} ? 'more' : 'less' }}}} than we hoped for.
      Count again, up to ${{{{ with.last.n * 2 + {n} }}}}, and give the number alone.
    result:
      fields:
        n: integer"""


def checks(n: int) -> str:
    return f"""
    prompt: Read the invoice.
    needs: [j{n - 1}]
    result:
      fields: {{ total{n}: number, lines: [{{ amount: number }}] }}
    checks:
      - sum(result.lines.map(line, line.amount)) == result.total{n}
      - that: result.lines.all(line, line.amount >= 0 && line.amount < {n})
        message: An amount is out of range."""


def schemas(n: int) -> str:
    """A JSON Schema written out in every job."""
    return f"""
    run: make
    with: {{ n: jobs.j{n - 1}.result.n }}
    result:
      schema:
        type: object
        properties: {{ n: {{ type: integer, maximum: {n} }} }}
        required: [n]
        additionalProperties: false"""


def hand_offs(n: int) -> str:
    """Each job's input has a schema that the result before it must be proved to fit."""
    wanted = f"{{ fields: {{ n: number, 'f{n - 1}?': string }} }}"
    return (
        f"{{ run: make, with: {{ x: {{ from: jobs.j{n - 1}.result, schema: {wanted} }} }}, "
        f"result: {{ fields: {{ n: integer, f{n}: string }} }} }}"
    )


def globs(n: int) -> str:
    read = f"\"jobs.j{n - 1}.files['{f'{n - 1}/' if n > 1 else ''}a.md']\""
    return f"{{ run: make, with: {{ x: {read} }}, files: ['{n}/*.md'] }}"


def sub_workflows(n: int) -> str:
    return f"{{ workflow: inner{n % INNER_FILES}.yaml, with: {{ n: jobs.j{n - 1}.result.n }} }}"


def mistakes(n: int) -> str:
    return f"{{ run: make, needs: [k{n}], timeuot: 1s }}"


SOUND = [chain, approvals, typed, fan_in, prompts, checks, schemas, hand_offs, globs, sub_workflows]
SHAPES: dict[str, Callable[[int], str]] = {shape.__name__: shape for shape in [*SOUND, mistakes]}


def write(folder: Path, shape: str, size: int) -> Path:
    for n in range(INNER_FILES):
        (folder / f"inner{n}.yaml").write_text(INNER)
    workflow = folder / f"{shape}.yaml"
    jobs = "".join(f"  j{n}: {SHAPES[shape](n)}\n" for n in range(1, size))
    workflow.write_text(HEAD + FIRST + jobs)
    return workflow


def measure(binary: Path, workflow: Path, exit_code: int) -> tuple[float, float]:
    """Milliseconds, and peak megabytes."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen([binary, "check", workflow], stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        elapsed = time.perf_counter() - start
        if os.waitstatus_to_exitcode(status) != exit_code:
            output.seek(0)
            raise SystemExit(f"{workflow.name} did not exit with {exit_code}:\n{output.read(2000)}")
    return elapsed * 1e3, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).resolve().parent.parent / "target/release/sekisho"
    parser.add_argument("--binary", type=Path, default=default)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(SHAPES))
    given = parser.parse_args()

    print("| Workflow | " + " | ".join(f"{size:,} jobs" for size in SIZES) + " | Peak memory |")
    print("| --- | --: |" + " --: |" * len(SIZES))
    with tempfile.TemporaryDirectory() as folder:
        for shape in given.shapes or SHAPES:
            cells = [shape.replace("_", " ")]
            for size in SIZES:
                workflow = write(Path(folder), shape, size)
                exit_code = 0 if SHAPES[shape] in SOUND else 2
                runs = [measure(given.binary, workflow, exit_code) for _ in range(ROUNDS)]
                milliseconds, megabytes = map(statistics.median, zip(*runs))
                cells.append(f"{milliseconds:,.0f} ms")
            print("| " + " | ".join(cells) + f" | {megabytes:.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
