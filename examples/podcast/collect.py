"""Prints the stories of an RSS feed that no episode has covered."""

import hashlib
import json
import os
import sys
from pathlib import Path
from xml.etree import ElementTree

MOST_STORIES = 8


def story(item: ElementTree.Element) -> dict[str, str]:
    title, text = item.findtext("title", ""), item.findtext("description", "")
    # RSS makes every one of these optional. The hash can serve as an item key.
    identity = item.findtext("guid") or item.findtext("link") or title or text
    digest = hashlib.sha256(identity.strip().encode()).hexdigest()
    return {"id": digest[:12], "title": title.strip(), "text": text.strip()}


def main() -> None:
    channel = ElementTree.parse(os.environ["INPUT_NEWS"]).find("channel")
    if channel is None:
        sys.exit("the feed has no <channel>: give the address of an RSS 2.0 feed")
    covered = set(json.loads(Path(os.environ["INPUT_COVERED"]).read_bytes()))
    stories = {it["id"]: it for it in map(story, channel.findall("item"))}
    new = [it for it in stories.values() if it["id"] not in covered]
    print(json.dumps({"stories": new[:MOST_STORIES]}))


if __name__ == "__main__":
    main()
