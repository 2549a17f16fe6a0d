#!/usr/bin/env python3
"""Score the estimator on recorded requests, and fit crates/estimate/data/overheads.tsv to them.

RECORDS has a line {"api", "model", "request", "input_tokens", "self_contained", "source"} for each
request. `table` makes the bundled table from all of them, and each held-out one from the rest.
Needs numpy and scipy.
"""

from collections.abc import Callable
from itertools import chain
from pathlib import Path

import numpy as np
from calibrate import DATA, Array, Json, fit, measure, parser, read_lines

TABLE = DATA / "overheads.tsv"
HEADER = """\
# Tokens of hidden markup for each part of a request (src/tally.rs), by frame (src/profile.rs).
# Written by scripts/fit_overheads.py. `~` marks a figure that no recording of that frame shows.
"""

# By frame and part.
Overheads = dict[tuple[str, str], float]

# Each frame's maker, and its tokens for the same prose beside that maker's others (as published).
FRAMES = {
    "gpt-4-chat": ("openai", 1.0),
    "gpt-4": ("openai", 1.0),
    "gpt-5-chat": ("openai", 1.0),
    "gpt-5": ("openai", 1.0),
    "claude": ("anthropic", 1.0),
    "claude-4.7": ("anthropic", 1.3),
    "gemini-2": ("google", 1.0),
    "gemini-2.5": ("google", 1.0),
    "gemini-3": ("google", 1.0),
    "open": ("others", 1.0),
}
# The parts that bring instructions for the model. Those not priced by the character are a few tags.
PROMPTS = {
    *("tools", "late_tools", "deferred_tools", "output_schema", "citations"),
    *("thinking", "adaptive_thinking", "task_budget", "unknown_feature"),
}
CHARACTERS = {"escaped_character", "sealed_character"}
# Room for the longer chat templates of open models, and for a numbered tag around a sentence.
OPEN = {"request": 40, "message": 6, "tools": 150, "tool": 2, "call": 32, "output_schema": 40}
ASSUMED: Overheads = {("open", part): tokens for part, tokens in OPEN.items()}
ASSUMED |= {(frame, "citable_sentence"): 8 for frame in FRAMES}


def estimate(record: Json, overheads: Overheads) -> float:
    hidden = (count * overheads.get((record["frame"], part), 0) for part, count in record["parts"].items())
    return float(record["counted"] + sum(hidden))


def counts(records: list[Json], parts: list[str]) -> Array:
    return np.array([[record["parts"][part] for part in parts] for record in records], dtype=float)


def separable(records: list[Json]) -> list[str]:
    """The parts that one frame's records tell apart. Of two that always come together, a prompt counts."""
    parts: list[str] = []
    for part in sorted(records[0]["parts"], key=lambda part: part not in {"request", "message", *PROMPTS}):
        is_fitted = part != "unknown_feature" and (records[0]["frame"], part) not in ASSUMED
        if is_fitted and np.linalg.matrix_rank(counts(records, [*parts, part])) > len(parts):
            parts.append(part)
    return parts


def recorded(records: list[Json]) -> Overheads:
    """The parts that each frame's own recordings show."""
    # Vertex AI leaves tool schemas and reasoning out of its count. It is scored, but not imitated.
    records = [record for record in records if "vertex" not in record.get("features", [])]
    fitted: Overheads = {}
    for frame in {record["frame"] for record in records}:
        own = [record for record in records if record["frame"] == frame]
        parts = separable(own)
        totals = np.array([record["input_tokens"] for record in own], dtype=float)
        wanted = totals - np.array([estimate(record, ASSUMED) for record in own])
        fitted |= zip(((frame, part) for part in parts), fit(counts(own, parts), wanted, totals, under=2), strict=True)
    return fitted


def derived(frame: str, part: str, known: Overheads) -> float:
    """A cautious price for a part that no recording of this frame shows."""
    maker, density = FRAMES[frame]
    elsewhere = {other: tokens for (other, same), tokens in known.items() if same == part}
    if part in CHARACTERS:
        return max(elsewhere.values(), default=1) * density
    if siblings := [other for other in elsewhere if FRAMES[other][0] == maker]:
        return max(elsewhere[other] * max(1, density / FRAMES[other][1]) for other in siblings)
    if elsewhere:
        return max(elsewhere.values()) * density
    # Nothing has recorded it, so it is taken for one of the dearer parts of its kind.
    alike = {other for _, other in known if (other in PROMPTS) == (part in PROMPTS)} - CHARACTERS
    dearest = [max(tokens for (_, same), tokens in known.items() if same == other) for other in alike]
    return float(np.quantile(dearest, 0.75)) * density


def table(records: list[Json]) -> dict[tuple[str, str], str]:
    known = recorded(records)

    def cell(frame: str, part: str) -> str:
        key = frame, part
        tokens = (known | ASSUMED).get(key)
        tokens = derived(frame, part, known) if tokens is None else tokens
        return ("" if key in known else "~") + f"{round(tokens, 3 if part in CHARACTERS else 1):g}"

    return {(frame, part): cell(frame, part) for frame in FRAMES for part in records[0]["parts"]}


def score(name: str, scored: list[tuple[Json, float]]) -> None:
    true = np.array([record["input_tokens"] for record, _ in scored])
    estimated = np.floor(np.array([tokens for _, tokens in scored]) + 0.5)
    errors = estimated / true - 1
    with_margin = estimated + np.ceil(estimated * 0.05) + 64
    cells = [np.median(abs(errors)), np.mean(errors < -0.1), np.mean(with_margin < true), np.mean(errors > 0.1)]
    print(f"| {name} | {len(scored):,} | " + " | ".join(f"{cell:.1%}" for cell in cells) + " |")


def held_out(records: list[Json], belongs: Callable[[Json], bool]) -> list[tuple[Json, float]]:
    """The records that belong, each with its estimate by a table that was made without them."""
    cells = table([record for record in records if not belongs(record)])
    overheads = {key: float(cell.lstrip("~")) for key, cell in cells.items()}
    return [(record, estimate(record, overheads)) for record in records if belongs(record)]


def folds(records: list[Json], field: str) -> dict[str, list[tuple[Json, float]]]:
    def fold(value: str) -> list[tuple[Json, float]]:
        return held_out(records, lambda record: bool(record[field] == value))

    return {value: fold(value) for value in sorted({record[field] for record in records})}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("records", metavar="RECORDS", type=Path)
    args = options.parse_args()
    everything = read_lines(args.records)
    for record, seen in zip(everything, measure(args.program, everything), strict=True):
        record |= seen
    records = [record for record in everything if record["self_contained"]]
    others = [record for record in everything if not record["self_contained"]]
    print(f"recognised {sum(record['unmeasured'] for record in others)} of {len(others)} with outside input;")
    print(f"mistook {sum(record['unmeasured'] for record in records)} of {len(records)} without\n")

    print("| Requests | n | Median error | Under by over 10% | Under with the margin | Over by over 10% |")
    print("| --- | --: | --: | --: | --: | --: |")
    for api in [*sorted({record["api"] for record in records}), "all"]:
        score(api, [(record, record["estimate"]) for record in records if api in (record["api"], "all")])
    by_source = folds(records, "source")
    for source, scored in by_source.items():
        score(f"{source}, held out", scored)
    score("all, each source held out", [*chain(*by_source.values())])
    score("all, each frame held out", [*chain(*folds(records, "frame").values())])

    if args.write:
        cells = table(records)
        rows = [["part", *FRAMES], *([part, *(cells[frame, part] for frame in FRAMES)] for part in records[0]["parts"])]
        TABLE.write_text(HEADER + "".join("\t".join(row) + "\n" for row in rows))


if __name__ == "__main__":
    main()
