"""Sekisho alone, in the `full` sandbox: far more work than usual, and far less."""

import json
import statistics
import subprocess
from collections.abc import Callable
from functools import partial

from .bench import Bench, Place
from .engines import Sekisho, Shape
from .table import alternate, number, print_head, print_row
from .turn import Failure, Turn

FULL = Sekisho("full")
CONSUMERS = 4
COUNT = {"fields": {"n": "integer"}}
# Writes a workflow of the given size, whose job `last` gives that size if all went well.
Case = Callable[[Place, int], Turn]


def grow(bench: Bench, unit: str, cases: dict[str, Case], sizes: list[int]) -> None:
    """One run at each size, since the largest take minutes."""
    print_head("Work", "Seconds", f"{unit}/s", "Peak memory, MB", "State and output, MB")
    for work, case in cases.items():
        for size in map(bench.sized, sizes):
            with bench.place() as place:
                turn = case(place, size)
                turn.patience_seconds = 1200
                outcome = turn.take(place.home)
                usage = subprocess.check_output(["du", "-skc", place.state, place.out])
            if (done := FULL.jobs_done(outcome)) != size:
                raise Failure(f"{work.format(size)} gave {done}")
            disk = int(usage.split()[-2]) / 1024
            figures = [outcome.seconds, size / outcome.seconds, outcome.resident_mb, disk]
            print_row(work.format(size), *map(number, figures))


def many_jobs(bench: Bench) -> None:
    def case(shape: Shape) -> Case:
        return lambda place, jobs: FULL.start(place, shape, jobs)

    cases = {"Fan-out of {:,}": case("fan-out"), "Chain of {:,}": case("chain")}
    grow(bench, "Jobs", cases, [2_000, 20_000, 100_000])


def counter(command: str, **given: str) -> dict[str, object]:
    return {"run": f"""printf '{{"n": %d}}' "$({command})" """, "with": given, "result": COUNT}


def large_file(bench: Bench) -> None:
    def case(place: Place, megabytes: int) -> Turn:
        make = {
            "run": f'yes sekisho | head -c {megabytes}M > "$SEKISHO_STAGING/large"',
            "files": ["large"],
            "limits": {"disk": f"{megabytes + 1}MiB"},
        }
        read = counter('cksum < "$INPUT_FILE" | cut -d" " -f2', file="jobs.make.files['large']")
        readers = {f"read{n}": read for n in range(CONSUMERS)}
        total = " + ".join(f"jobs.{name}.result.n" for name in readers)
        last = counter(f"echo $((INPUT_BYTES / {CONSUMERS << 20}))", bytes=total)
        return FULL.run(place, {"jobs": {"make": make, **readers, "last": last}})

    grow(bench, "MB", {f"A file of {{:,}} MB, read by {CONSUMERS} jobs": case}, [205, 2048])


def small_files(bench: Bench) -> None:
    def last(files: str) -> dict[str, object]:
        return counter('find -L "$INPUT_ALL" -type f -exec cat {} + | wc -l', all=files)

    def made(place: Place, count: int) -> Turn:
        run = f'cd "$SEKISHO_STAGING" && seq {count} | split -l1 -a6 -d - part'
        jobs = {"make": {"run": run, "files": ["part*"]}, "last": last("jobs.make.files")}
        return FULL.run(place, {"jobs": jobs})

    def given(place: Place, count: int) -> Turn:
        (place.work / "parts").mkdir()
        for n in range(count):
            (place.work / "parts" / str(n)).write_text(f"{n}\n")
        inputs = {"parts": {"type": "files", "default": "parts/*"}}
        return FULL.run(place, {"inputs": inputs, "jobs": {"last": last("inputs.parts")}})

    cases: dict[str, Case] = {"{:,} files, handed on": made, "{:,} files, as an input": given}
    grow(bench, "Files", cases, [1_000, 10_000])


REQUEST = {"messages": [{"role": "user", "content": "Hello."}]}
CASE = {"name": "counts", "expect": ["size(jobs.count.results) == 2"]}
SMALL_FILES = {
    "starter/schemas/note/1.json": {"type": "object", "properties": {"n": {"type": "integer"}}},
    "starter/schemas/note/2.json": {"type": "object", "properties": {"n": {"type": "number"}}},
    "starter/tests/starter.test.yaml": {"cases": [CASE]},
    "note.json": {"n": 1},
    "request.jsonl": {"api": "openai_chat", "model": "gpt-4o", "request": REQUEST},
    "ask.yaml": {"jobs": {"ok": {"ask": "Go on?"}}},
    "answer.yaml": {"jobs": {"ok": {"ask": "How many?", "result": COUNT}}},
    "unknown.yaml": {"jobs": {"ok": {"run": "false", "irreversible": True}}},
}
# `{n}` is the round. Those that never end, and `call`, which only a job may use, are left out.
COMMANDS = [
    *("--version", "--help", "init new{n}", "check starter", "graph starter", "test starter"),
    *("doctor", "completions bash", "manual", "count request.jsonl"),
    *(f"schema {rest} --workflow starter" for rest in ("list", "show note@1", "lock")),
    "schema validate note@1 note.json --workflow starter",
    "schema diff note@1 note@2 --workflow starter",
    *("exec -- true", "run starter", "rerun last --from report", "runs", "inbox", "schema drift"),
    *(f"{command} last" for command in ("show", "why", "trace", "logs", "messages", "sends")),
    "gc",
]
# Each needs a run that waits, and gives this exit code.
DECISIONS = {
    "approve last ok": ("ask.yaml", 0),
    "reject last ok": ("ask.yaml", 3),
    'answer last ok {{"n":1}}': ("answer.yaml", 0),
    "resolve last ok --done": ("unknown.yaml", 0),
    "resume last": ("ask.yaml", 4),
    "cancel last": ("ask.yaml", 0),
}


def commands(bench: Bench) -> None:
    with bench.place() as place:

        def sekisho(line: str, exit_code: int = 0) -> float:
            turn = place.sekisho(*line.split())
            turn.exit_code = exit_code
            return turn.take(place.home).seconds * 1e3

        def timed(line: str) -> float:
            waiting, exit_code = DECISIONS.get(line, (None, 0))
            if waiting:
                sekisho(f"run {waiting}", exit_code=4)
            return sekisho(line.format(n=len(list(place.work.glob("new*")))), exit_code)

        sekisho("init starter")
        for name, content in SMALL_FILES.items():
            (place.work / name).parent.mkdir(parents=True, exist_ok=True)
            (place.work / name).write_text(json.dumps(content) + "\n")
        turns = {line: partial(timed, line) for line in [*COMMANDS, *DECISIONS]}
        times = alternate(turns, bench.rounds)
    print_head("Command", "ms")
    for line, each in times.items():
        print_row(f"`{line.format(n='')}`", number(statistics.median(each)))
