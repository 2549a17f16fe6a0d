"""The rows in which Sekisho stands beside its peers."""

import json
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from .bench import WIDTH, Bench, Place
from .engines import Engine, Make, Sekisho, Shape, engines
from .table import OURS, Comparison, Figure, alternate
from .turn import Failure, Outcome, Turn

JOBS = 2000
# They would take minutes to reach the end of a long run, so they resume a shorter one.
SHORT_RUNS = {"DBOS": 500, "Temporal": 60}


@dataclass
class Run:
    jobs: int
    outcome: Outcome

    def figure(self, value: float) -> Figure:
        return Figure(value, "†" if self.outcome.cut_off else "")


def run(bench: Bench, engine: Engine, shape: Shape, jobs: int, **settings: Any) -> Run:
    with bench.place() as place:
        outcome = replace(engine.start(place, shape, jobs), **settings).take(place.home)
    done = engine.jobs_done(outcome)
    if not done or (done != jobs and not outcome.cut_off):
        raise Failure(f"{engine.name} ran {done} of {jobs} jobs")
    return Run(done, outcome)


@cache
def runs(bench: Bench, shape: Shape, jobs: int, **settings: Any) -> dict[str, list[Run]]:
    turns = {e.name: partial(run, bench, e, shape, jobs, **settings) for e in engines(bench)}
    return alternate(turns, bench.rounds)


def figures(taken: dict[str, list[Run]], value: Callable[[Run], float]) -> dict[str, list[Figure]]:
    return {name: [run.figure(value(run)) for run in each] for name, each in taken.items()}


def throughput(shape: Shape, work: str, bench: Bench) -> list[Comparison]:
    jobs = bench.sized(JOBS)
    taken = runs(bench, shape, jobs)
    once_up = figures(taken, lambda r: r.jobs / (r.outcome.seconds - r.outcome.start_up_seconds))
    from_launch = figures(taken, lambda r: r.jobs / r.outcome.seconds)
    return [
        Comparison(work.format(jobs), "jobs/s", once_up, max),
        Comparison("The same with the peer's start-up", "jobs/s", from_launch, max),
    ]


chain = partial(throughput, "chain", "Chain of {:,}")
fan_out = partial(throughput, "fan-out", f"Fan-out of {{:,}}, {WIDTH} at a time")


def cold_start(bench: Bench) -> list[Comparison]:
    taken = runs(bench, "chain", 1, until="exit")
    times = figures(taken, lambda run: run.outcome.seconds * 1e3)
    return [Comparison("One job, cold start to exit", "ms", times, min)]


def memory(bench: Bench) -> list[Comparison]:
    chains = runs(bench, "chain", bench.sized(JOBS))
    taken = {name: each for name, each in chains.items() if name != Make.name}
    resident = figures(taken, lambda run: run.outcome.resident_mb)
    proportional = figures(taken, lambda run: run.outcome.proportional_mb)
    return [
        Comparison("Peak memory on the chain", "MB", resident, min),
        Comparison("The same with shared pages counted once", "MB", proportional, min),
    ]


def syncs(bench: Bench) -> list[Comparison]:
    if not shutil.which("strace"):
        raise Failure("counting syncs needs strace")
    once = replace(bench, rounds=1, cut_off_seconds=bench.cut_off_seconds / 2)
    taken = runs(once, "chain", bench.sized(JOBS // 4), count_syncs=True)
    counts = figures(taken, lambda run: run.outcome.syncs / run.jobs)
    return [Comparison("Syncs on a chain", "for each job", counts, None)]


def crash(bench: Bench, engine: Engine, place: Place) -> Callable[[], Figure]:
    """Kills a chain during its last job, and gives a turn that resumes it and kills it again."""
    usual = bench.sized(JOBS)
    jobs = min(usual, SHORT_RUNS.get(engine.name, usual))
    if isinstance(engine, Sekisho):
        first, again = engine.start(place, "chain", jobs, hold=True), engine.resume(place)
    else:
        first = again = engine.start(place, "chain", jobs)
        first.env["JOB_HOLD"] = str(jobs - 1)
    first.until = again.until = "held"
    first.take(place.home)
    note = f" ({jobs} jobs)" if jobs < usual else ""
    return lambda: Figure(again.take(place.home).seconds * 1e3, note)


def resume(bench: Bench) -> list[Comparison]:
    with ExitStack() as places:
        turns = {
            engine.name: crash(bench, engine, places.enter_context(bench.place()))
            for engine in engines(bench)
            if not isinstance(engine, Make)
        }
        times = alternate(turns, bench.rounds)
    work = f"Resuming a run of {bench.sized(JOBS):,}, to its next job"
    return [Comparison(work, "ms", times, min)]


def confiners(bench: Bench, place: Place) -> dict[str, Turn]:
    """Each runs the command that is added to it, with no network and one folder to write in."""
    work = str(place.work)
    ours = place.sekisho("exec", "--quiet", "--sandbox", "full", "--out", str(place.out), "--")
    found = {f"{OURS} `full`": ours}
    srt = bench.installed("srt/node_modules/@anthropic-ai/sandbox-runtime/dist/cli.js")
    if srt and (node := shutil.which("node")):
        settings = {
            "network": {"allowedDomains": [], "deniedDomains": []},
            "filesystem": {"denyRead": [], "allowWrite": [work], "denyWrite": []},
        }
        file = place.root / "srt.json"
        file.write_text(json.dumps(settings))
        found["srt"] = Turn([node, str(srt), "--settings", str(file)], work)
    if shutil.which("bwrap"):
        mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--bind", work, work]
        found["bubblewrap"] = Turn(["bwrap", "--unshare-all", "--die-with-parent", *mounts], work)
    return {name: turn for name, turn in found.items() if bench.wants(name)}


def confined_command(bench: Bench) -> list[Comparison]:
    with bench.place() as place:

        def confine(turn: Turn, *command: str) -> Outcome:
            return replace(turn, command=[*turn.command, *command]).take(place.home)

        def timed(turn: Turn) -> Figure:
            outcome = confine(turn, "./job", "41")
            if "42" not in outcome.output:
                raise Failure(f"{turn.command} printed {outcome.output!r}")
            return Figure(outcome.seconds * 1e3)

        turns, outside = confiners(bench, place), place.root / "outside"
        (place.work / "stray").write_text(f"touch '{outside}' || true\n")
        for name, turn in turns.items():
            confine(turn, "sh", "stray")
            if outside.exists():
                raise Failure(f"{name} let a command write outside its folder")
        times = alternate({name: partial(timed, t) for name, t in turns.items()}, bench.rounds * 5)
    return [Comparison("One confined command", "ms", times, min)]
