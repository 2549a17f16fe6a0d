"""What every row is given: the settings, and folders to work in."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .turn import Turn

HERE = Path(__file__).resolve().parent.parent
WIDTH = 8


@dataclass(frozen=True)
class Bench:
    binary: Path
    peers: Path | None
    scratch: Path
    rounds: int
    cut_off_seconds: float
    scale: float
    only: tuple[str, ...]

    def sized(self, count: int) -> int:
        return max(2, round(count * self.scale))

    def wants(self, contestant: str) -> bool:
        return not self.only or any(word.lower() in contestant.lower() for word in self.only)

    def installed(self, pattern: str) -> Path | None:
        return next(self.peers.glob(pattern), None) if self.peers else None

    @cached_property
    def job(self) -> Path:
        program = self.scratch / "job"
        subprocess.run(["cc", "-O2", "-static", HERE / "job.c", "-o", program], check=True)
        return program

    @contextmanager
    def place(self) -> Iterator["Place"]:
        with tempfile.TemporaryDirectory(dir=self.scratch, prefix="") as root:
            place = Place(Path(root), self.binary)
            place.work.mkdir()
            shutil.copy(self.job, place.work)
            yield place


@dataclass
class Place:
    """A contestant's own folders, which are empty at first but for the job program."""

    root: Path
    binary: Path

    @property
    def work(self) -> Path:
        return self.root / "work"

    @property
    def home(self) -> Path:
        return self.root / "home"

    @property
    def state(self) -> Path:
        return self.root / "state"

    @property
    def out(self) -> Path:
        return self.root / "out"

    def sekisho(self, *arguments: str) -> Turn:
        env = {"SEKISHO_STATE": str(self.state)}
        return Turn([str(self.binary), *arguments], str(self.work), env)
