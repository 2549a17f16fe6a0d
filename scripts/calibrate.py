"""What the two fitting scripts share: the estimator's view of their inputs, and the fit."""

import argparse
import json
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "crates/estimate/data"

Json = dict[str, Any]
Array = NDArray[np.float64]


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    options.add_argument("--write", action="store_true", help="replace the bundled table with the fit")
    options.add_argument(
        "--program",
        type=Path,
        default=ROOT / "target/debug/examples/calibrate",
        help="made by `cargo build -p sekisho-estimate --example calibrate`",
    )
    return options


def read_lines(path: Path) -> list[Json]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def measure(program: Path, inputs: Iterable[str | Json]) -> list[Json]:
    lines = "".join(json.dumps(one) + "\n" for one in inputs)
    output = subprocess.run([program], input=lines, stdout=subprocess.PIPE, text=True, check=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def fit(counts: Array, wanted: Array, totals: Array, under: float) -> Array:
    """Weights, none negative, with the least absolute error as a share of `totals`.

    Falling short costs `under` times as much as running over. A class that never occurs gets zero.
    """
    weights: Array = np.zeros(counts.shape[1])
    scale = 1 / totals
    for _ in range(40):
        weights = nnls(counts * scale[:, None], wanted * scale, maxiter=10_000)[0]
        errors = (counts @ weights - wanted) / totals
        scale = np.sqrt(np.where(errors < 0, under, 1) / np.maximum(abs(errors), 1e-3)) / totals
    return weights
