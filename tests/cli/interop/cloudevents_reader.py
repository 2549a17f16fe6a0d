"""Reads the last run's messages with the official CloudEvents SDK, and prints each id and data.

Usage: cloudevents_reader.py SEKISHO
"""

import json
import subprocess
import sys

from cloudevents.core.formats.json import JSONFormat
from cloudevents.core.v1.event import CloudEvent

lines = subprocess.check_output([sys.argv[1], "messages", "last", "--format", "cloudevents"])
events = [JSONFormat().read(CloudEvent, line) for line in lines.splitlines()]
print(json.dumps([[event.get_id(), event.get_data()] for event in events]))
