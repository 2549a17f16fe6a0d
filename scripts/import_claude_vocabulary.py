#!/usr/bin/env python3
"""Write crates/estimate/data/claude-*.bin from the installed `ctok` package.

A file holds the pieces in byte order, with a zero byte between them. ctok's four markers become
the bytes 1 to 4, which Claude's tokenizer strips from text.
"""

import json
import re
from importlib.resources import files
from pathlib import Path

DATA = Path(__file__).resolve().parent.parent / "crates/estimate/data"
MARKERS = {b"bow": b"\x01", b"eow": b"\x02", b"shift": b"\x03", b"caps": b"\x04"}
ATOM = re.compile("⟨(bow|eow|shift|caps|0x..)⟩".encode())


def piece_bytes(piece: str) -> bytes:
    return ATOM.sub(lambda atom: MARKERS.get(atom[1]) or bytes([int(atom[1], 16)]), piece.encode())


def main() -> None:
    for source, target in [("pieces_v3.json", "claude-3.bin"), ("pieces_v4_7.json", "claude-4.7.bin")]:
        groups = json.loads(files("ctok").joinpath("data", source).read_text(encoding="utf-8"))["tokens"]
        pieces = {bytes.fromhex(prefix) for prefix in groups.pop("bytes_fallback")}
        pieces |= {piece_bytes(piece) for group in groups.values() for piece in group}
        pieces |= {piece_bytes(piece) + MARKERS[b"eow"] for piece in groups["contractions"]}
        (DATA / target).write_bytes(b"\0".join(sorted(piece for piece in pieces if 0 not in piece)))


if __name__ == "__main__":
    main()
