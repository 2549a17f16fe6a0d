"""Turn-taking, medians and Markdown."""

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")
OURS = "Sekisho"
# These keep no record, so they show what the work itself costs.
FLOORS = ("make", "bubblewrap")


@dataclass
class Figure:
    value: float
    note: str = ""


def alternate(contestants: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    """Gives each a turn in every round, so that a slow spell of the machine falls on all."""
    taken: dict[str, list[T]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, take_turn in contestants.items():
            taken[name].append(take_turn())
    return taken


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_head(*cells: str) -> None:
    print_row(*cells)
    print_row("---", *["--:"] * (len(cells) - 1))


def number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def median(figures: Iterable[Figure]) -> Figure:
    values, notes = zip(*((figure.value, figure.note) for figure in figures))
    return Figure(statistics.median(values), max(notes))


@dataclass
class Comparison:
    """A line of the table that has a column for each contestant."""

    work: str
    unit: str
    turns: Mapping[str, Sequence[Figure]]
    # Which of the peers' figures is the best; `None` where the line is no contest.
    best: Callable[[list[float]], float] | None

    def cells(self, columns: Sequence[str]) -> list[str]:
        medians = {name: median(figures) for name, figures in self.turns.items()}
        shown = {name: number(each.value) + each.note for name, each in medians.items()}
        figures = [shown.get(name, "") for name in columns]
        return [f"{self.work}, {self.unit}", *figures, " / ".join(self.leads(medians))]

    def leads(self, medians: Mapping[str, Figure]) -> list[str]:
        ours = [each.value for name, each in medians.items() if name.startswith(OURS)]
        peers = [
            each.value for name, each in medians.items() if not name.startswith((OURS, *FLOORS))
        ]
        if not (self.best and peers):
            return []
        best = self.best(peers)
        return [f"{number(own / best if self.best is max else best / own)}×" for own in ours]


def print_comparisons(lines: Sequence[Comparison]) -> None:
    columns = list(dict.fromkeys(name for line in lines for name in line.turns))
    print_head("Work", *columns, "Times better than the best peer")
    for line in lines:
        print_row(*line.cells(columns))
