"""Answers a question from a folder of notes, and writes answer.md.

Usage: OPENAI_API_KEY=... python3 agent.py NOTES QUESTION
"""

import json
import os
import sys
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

BASE_URL = os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1")
MODEL = os.environ.get("MODEL", "gpt-5-mini")
READ_NOTE = {
    "name": "read_note",
    "parameters": {"type": "object", "properties": {"name": {"type": "string"}}},
}


def chat(messages: list[Any]) -> Any:
    tools = [{"type": "function", "function": READ_NOTE}]
    body = json.dumps({"model": MODEL, "messages": messages, "tools": tools})
    headers = {
        "Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}",
        "Content-Type": "application/json",
    }
    with urlopen(Request(f"{BASE_URL}/chat/completions", body.encode(), headers)) as reply:
        return json.load(reply)["choices"][0]["message"]


def answer(folder: Path, question: str) -> str:
    notes = {path.name: path.read_text("utf-8") for path in sorted(folder.glob("*.md"))}
    messages: list[Any] = [
        {"role": "system", "content": f"Answer from these notes: {', '.join(notes)}."},
        {"role": "user", "content": question},
    ]
    while True:
        message = chat(messages)
        if not message.get("tool_calls"):
            return str(message["content"])
        messages.append(message)
        for call in message["tool_calls"]:
            name = json.loads(call["function"]["arguments"]).get("name")
            text = notes.get(name, "There is no such note.")
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})


def main() -> None:
    try:
        text = answer(Path(sys.argv[1]), sys.argv[2])
    except HTTPError as error:
        text = f"Sorry, something went wrong: {error}"
    Path("answer.md").write_text(f"{text}\n", "utf-8")


if __name__ == "__main__":
    main()
