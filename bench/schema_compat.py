"""Scores `sekisho schema diff` on labelled pairs, and confirms its values with another validator.

Usage: schema_compat.py SEKISHO PAIRS.jsonl

Each line has `producer`, `consumer` and `compatible`. Needs the `jsonschema` package.
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from jsonschema.validators import Draft202012Validator, validator_for


def accepts(schema: Any, value: Any) -> bool:
    return bool(
        validator_for(schema, default=Draft202012Validator)(schema).is_valid(value)
    )


def outcome(sekisho: Path, folder: Path, pair: dict[str, Any]) -> str:
    for side in ("producer", "consumer"):
        (folder / f"{side}.json").write_text(json.dumps(pair[side]))
    command = [
        str(sekisho),
        "schema",
        "diff",
        "producer.json",
        "consumer.json",
        "--json",
    ]
    diff = json.loads(
        subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout
    )
    if diff["backward"] == "unknown":
        return "unknown"
    if (diff["backward"] == "yes") != pair["compatible"]:
        return "wrong"
    if diff["backward"] == "yes":
        return "yes"
    if "backward" not in diff["counterexamples"]:
        return "no, without a value"
    value = diff["counterexamples"]["backward"]
    breaks = accepts(pair["producer"], value) and not accepts(pair["consumer"], value)
    return "no, confirmed" if breaks else "no, with a wrong value"


def main() -> None:
    sekisho, pairs = Path(sys.argv[1]).resolve(), Path(sys.argv[2])
    with tempfile.TemporaryDirectory() as folder, pairs.open() as lines:
        counts = Counter(
            outcome(sekisho, Path(folder), json.loads(line)) for line in lines
        )
    for name, count in counts.most_common():
        print(f"{count:6} {count / counts.total():6.1%} {name}")
    sys.exit(1 if counts["wrong"] or counts["no, with a wrong value"] else 0)


if __name__ == "__main__":
    main()
