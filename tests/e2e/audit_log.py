"""Reads audit logs for the tests."""

import json


def read_records(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def select(records, event, *keys):
    """The values of those keys in each record of one kind; tuples if there are several keys."""
    found = [tuple(record.get(key) for key in keys) for record in records if record["event"] == event]
    return found if len(keys) > 1 else [values[0] for values in found]
