"""Writes the podcast's RSS feed from the list of all its episodes."""

import json
import os
from datetime import datetime
from email.utils import format_datetime
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent


def main() -> None:
    site = os.environ["INPUT_SITE"].rstrip("/")
    rss = Element("rss", version="2.0")
    channel = SubElement(rss, "channel")
    SubElement(channel, "title").text = "Coast and Valley"
    SubElement(channel, "link").text = site
    SubElement(channel, "description").text = "The day's local news, read aloud."

    for episode in json.loads(Path(os.environ["INPUT_EPISODES"]).read_bytes()):
        item = SubElement(channel, "item")
        # A model wrote the title, and XML cannot hold control characters.
        title = "".join(it if it.isprintable() else " " for it in episode["title"])
        SubElement(item, "title").text = title
        SubElement(item, "guid", isPermaLink="false").text = episode["path"]
        day = datetime.fromisoformat(f"{episode['date']}T00:00+00:00")
        SubElement(item, "pubDate").text = format_datetime(day)
        url, length = f"{site}/{episode['path']}", str(episode["bytes"])
        SubElement(item, "enclosure", url=url, length=length, type="audio/wav")

    indent(rss)
    path = Path(os.environ["SEKISHO_STAGING"], "feed.xml")
    ElementTree(rss).write(path, encoding="utf-8", xml_declaration=True)


if __name__ == "__main__":
    main()
