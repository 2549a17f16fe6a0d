#!/usr/bin/env python3
"""Fit crates/estimate/data/classes.tsv, which predicts other tokenizers' counts from o200k's pieces.

Each SOURCE, a text file in one language or of one kind, gives the same number of samples: name one
twice to weigh it more. Needs numpy, scipy and tokenizers.
"""

import random
from pathlib import Path

import numpy as np
from calibrate import DATA, Array, fit, measure, parser, read_lines
from tokenizers import Tokenizer

SAMPLES_FROM_A_SOURCE = 80


def samples(source: Path, chance: random.Random) -> list[str]:
    text = source.read_text(encoding="utf-8")
    lengths = [chance.choice([100, 300, 1000]) for _ in range(SAMPLES_FROM_A_SOURCE)]
    return [text[(at := chance.randrange(len(text) - length)) : at + length] for length in lengths]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("sources", metavar="SOURCE", type=Path, nargs="+")
    options.add_argument("--tokenizer", metavar="FAMILY=tokenizer.json", action="append", required=True)
    options.add_argument("--check", type=Path, help="recorded requests, whose first messages test the fit")
    args = options.parse_args()
    chance = random.Random(1)
    texts = [sample for source in args.sources for sample in samples(source, chance)]
    records = read_lines(args.check) if args.check else []
    checks = sorted({record["request"]["messages"][0]["content"] for record in records})

    classes = measure(args.program, texts + checks)
    counts = np.array([list(one.values()) for one in classes], dtype=float)
    fitted, checked = slice(len(texts)), slice(len(texts), None)
    columns: dict[str, Array] = {}
    for family, path in (option.split("=", 1) for option in args.tokenizer):
        encodings = Tokenizer.from_file(path).encode_batch(texts + checks, add_special_tokens=False)
        true = np.array([len(encoding.ids) for encoding in encodings], dtype=float)
        columns[family] = fit(counts[fitted], true[fitted], true[fitted], under=1.5).round(3)
        errors = counts @ columns[family] / true - 1
        print(f"{family}: median error {np.median(abs(errors[fitted])):.1%} on the samples")
        if checks:
            errors = errors[checked]
            print(f"  checked: median {np.median(abs(errors)):.1%}, from {errors.min():+.1%} to {errors.max():+.1%}")

    if args.write:
        rows = [[name, *(f"{column[at]:g}" for column in columns.values())] for at, name in enumerate(classes[0])]
        note = "# Tokens for each class of text (src/text/classes.rs), written by scripts/fit_text_classes.py.\n"
        (DATA / "classes.tsv").write_text(note + "".join("\t".join(row) + "\n" for row in [["class", *columns], *rows]))


if __name__ == "__main__":
    main()
