"""Answers each line of input with one line: the new document, or null to drop it."""

import json
import sys

for line in sys.stdin:
    doc = json.loads(line)["doc"]
    doc["slug"] = doc["name"].lower().replace(" ", "-")
    print(json.dumps(doc), flush=True)
