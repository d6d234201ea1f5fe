"""A scan's result as rows: one for each event, each gap and each file."""

from typing import Any

import msgspec

from unstill.events.records import Event, FileResult, Gap

type Row = dict[str, Any]

CSV_COLUMNS = (
    *("type", "path", "status", "start", "end", "length", "score", "x", "y", "width", "height", "zones", "clock"),
    *("clip", "events", "frames", "duration", "gaps", "problems", "occupancy", "labels"),
)


def create_row(item: Event | Gap | FileResult) -> Row:
    """Return the JSON line of `item`. Only events have a start, so that a script cannot mistake a gap for one."""
    if isinstance(item, Event):
        return {"type": "event", **msgspec.to_builtins(item), "length": item.length}
    if isinstance(item, Gap):
        return {"type": "gap", "path": item.path, "gaps": [(item.start, item.end)]}
    summary = msgspec.to_builtins(msgspec.structs.replace(item, events=[]))
    return {"type": "file", **summary, "events": len(item.events)}


def create_flat_row(item: Event | Gap | FileResult) -> Row:
    """Return `create_row` with a column for each coordinate of the box, and with zones and labels as text."""
    row = create_row(item)
    labels = dict.fromkeys(labelled["label"] for labelled in row.get("objects", []))
    row |= dict(zip(("x", "y", "width", "height"), row.get("box", [None] * 4), strict=True))
    return row | {"zones": "; ".join(row.get("zones", [])), "labels": "; ".join(labels)}
