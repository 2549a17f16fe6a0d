"""How each engine is made to run a chain or a fan-out of the job program."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from .bench import HERE, WIDTH, Bench, Place
from .table import OURS
from .turn import Outcome, Turn

Shape = Literal["chain", "fan-out"]


class Engine(Protocol):
    @property
    def name(self) -> str: ...

    def start(self, place: Place, shape: Shape, jobs: int) -> Turn:
        """Writes a workflow of that many jobs, and gives the turn that runs it."""

    def jobs_done(self, outcome: Outcome) -> int: ...


def job(n: str, **keys: object) -> dict[str, object]:
    return {"run": ["./job"], "with": {"n": n}, "result": {"fields": {"n": "integer"}}, **keys}


@dataclass
class Sekisho:
    sandbox: str

    @property
    def name(self) -> str:
        return f"{OURS} `{self.sandbox}`"

    def start(self, place: Place, shape: Shape, jobs: int, hold: bool = False) -> Turn:
        workflow: dict[str, object] = {}
        if shape == "chain":
            given = ["0", *(f"jobs.j{n}.result.n" for n in range(jobs - 1))]
            earlier = {f"j{n}": job(given[n]) for n in range(jobs - 1)}
            last = job(given[-1])
        else:
            workflow["inputs"] = {"items": {"type": "json", "default": list(range(jobs - 1))}}
            earlier = {"each": job("item", each="inputs.items", max_items=jobs)}
            last = job("size(jobs.each.results)")
        if hold:
            last["env"] = {"JOB_HOLD": str(jobs - 1)}
        return self.run(place, workflow | {"jobs": earlier | {"last": last}})

    def run(self, place: Place, workflow: object) -> Turn:
        (place.work / "workflow.yaml").write_text(json.dumps(workflow))
        return place.sekisho("run", ".", "--out", str(place.out), *self.flags())

    def resume(self, place: Place) -> Turn:
        return place.sekisho("resume", "last", *self.flags())

    def flags(self) -> list[str]:
        return ["--json", "--quiet", "--jobs", str(WIDTH), "--sandbox", self.sandbox]

    def jobs_done(self, outcome: Outcome) -> int:
        return int(json.loads(outcome.output)["jobs"]["last"]["result"]["n"])


@dataclass
class Peer:
    name: str
    programs: Path
    cut_off_seconds: float

    def start(self, place: Place, shape: Shape, jobs: int) -> Turn:
        script = HERE / "peers" / f"{self.name.lower()}_peer.py"
        command = [self.programs / "python", script, shape, jobs, self.cut_off_seconds]
        env = {"PATH": f"{place.work}:{self.programs}:/usr/bin:/bin"}
        return Turn([*map(str, command)], str(place.work), env, handshake=True)

    def jobs_done(self, outcome: Outcome) -> int:
        return int(outcome.output)


class Make:
    name = "make"

    def start(self, place: Place, shape: Shape, jobs: int) -> Turn:
        names = [f"j{n}" for n in range(jobs)]
        needs = ["", *names] if shape == "chain" else [""] * (jobs - 1) + [" ".join(names[:-1])]
        rules = [f"{name}: {needs[n]}; ./job {n}\n" for n, name in enumerate(names)]
        (place.work / "Makefile").write_text("".join(rules))
        return Turn(["make", "-rs", f"-j{WIDTH}", names[-1]], str(place.work))

    def jobs_done(self, outcome: Outcome) -> int:
        return len(set(outcome.output.splitlines()))


# Each with the Python package that shows it to be installed.
PEERS = {"LangGraph": "langgraph", "Restate": "restate", "DBOS": "dbos", "Temporal": "temporalio"}


def engines(bench: Bench) -> list[Engine]:
    found: list[Engine] = [Sekisho("full"), Sekisho("none")]
    for name, package in PEERS.items():
        if bench.peers and bench.installed(f"engines/lib/*/site-packages/{package}"):
            found.append(Peer(name, bench.peers / "engines/bin", bench.cut_off_seconds))
    if shutil.which("make"):
        found.append(Make())
    return [engine for engine in found if bench.wants(engine.name)]
