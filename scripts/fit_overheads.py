#!/usr/bin/env python3
"""Score the estimator on recorded requests, and fit crates/estimate/data/overheads.tsv to them.

RECORDS has a line {"api", "model", "request", "input_tokens", "self_contained", "source"} for each
request. A held-out row refits every `recorded` overhead without that source. One that no
request shows takes the highest value among the same maker's frames, else among all, else zero.
Needs numpy and scipy.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
from calibrate import DATA, Json, fit, measure, parser, read_lines

TABLE = DATA / "overheads.tsv"
Overheads = dict[tuple[str, str], float]


def shown(record: Json) -> dict[tuple[str, str], int]:
    return {(record["frame"], part): count for part, count in record["parts"].items() if count}


def estimate(record: Json, overheads: Overheads) -> float:
    return float(record["counted"] + sum(count * overheads.get(key, 0) for key, count in shown(record).items()))


def refit(records: list[Json], recorded: Overheads, assumed: Overheads) -> Overheads:
    # Vertex AI leaves tool schemas and reasoning out of its count. It is scored, but not imitated.
    records = [record for record in records if "vertex" not in record.get("features", [])]
    fitted: Overheads = {}
    for frame in {record["frame"] for record in records}:
        own = [record for record in records if record["frame"] == frame]
        parts = [part for of, part in recorded if of == frame and any(record["parts"][part] for record in own)]
        counts = np.array([[record["parts"][part] for part in parts] for record in own], dtype=float)
        totals = np.array([record["input_tokens"] for record in own], dtype=float)
        wanted = totals - np.array([estimate(record, assumed) for record in own])
        for part, weight in zip(parts, fit(counts, wanted, totals, under=2) if parts else [], strict=True):
            fitted[frame, part] = round(weight, 3 if part.endswith("_character") else 1)

    def borrowed(frame: str, part: str) -> float:
        others = {key[0]: tokens for key, tokens in fitted.items() if key[1] == part}
        same_maker = [tokens for other, tokens in others.items() if other.startswith(frame.split("-")[0])]
        return max(same_maker or others.values(), default=0)

    return {key: fitted.get(key, borrowed(*key)) for key in recorded}


def score(name: str, records: list[Json], estimates: list[float]) -> None:
    true = np.array([record["input_tokens"] for record in records])
    estimated = np.floor(np.array(estimates) + 0.5)
    errors = estimated / true - 1
    with_margin = estimated + np.ceil(estimated * 0.05) + 64
    cells = [np.median(abs(errors)), np.mean(errors < -0.1), np.mean(with_margin < true), np.mean(errors > 0.1)]
    print(f"| {name} | {len(records):,} | " + " | ".join(f"{cell:.1%}" for cell in cells) + " |")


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

    rows = [line.split("\t") for line in TABLE.read_text().splitlines()]
    recorded = {(row[0], row[1]): float(row[2]) for row in rows if row[-1] == "recorded"}
    assumed = {(row[0], row[1]): float(row[2]) for row in rows if row[-1] == "assumed"}

    print("| Requests | n | Median error | Under by over 10% | Under with the margin | Over by over 10% |")
    print("| --- | --: | --: | --: | --: | --: |")
    for api in [*sorted({record["api"] for record in records}), "all"]:
        own = [record for record in records if api in (record["api"], "all")]
        score(api, own, [record["estimate"] for record in own])
    for source in sorted({record["source"] for record in records}):
        overheads = assumed | refit([record for record in records if record["source"] != source], recorded, assumed)
        own = [record for record in records if record["source"] == source]
        for record in own:
            record["held_out"] = estimate(record, overheads)
        score(f"{source}, held out", own, [record["held_out"] for record in own])
    score("all, held out", records, [record["held_out"] for record in records])

    # A part that only one source recorded cannot be learnt while that source is held out.
    sources: dict[tuple[str, str], set[str]] = defaultdict(set)
    for record in records:
        for key in shown(record):
            sources[key].add(record["source"])
    shared = [record for record in records if all(len(sources[key]) > 1 for key in shown(record))]
    score("held out, parts that another source shows too", shared, [record["held_out"] for record in shared])

    if args.write:
        fitted = refit(records, recorded, assumed)
        for row in rows:
            if row[-1] == "recorded":
                row[2] = f"{fitted[row[0], row[1]]:g}"
        TABLE.write_text("".join("\t".join(row) + "\n" for row in rows))


if __name__ == "__main__":
    main()
