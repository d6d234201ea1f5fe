"""The query parameters of the API."""

import datetime as dt
import math
from typing import Annotated

import msgspec
from msgspec import Meta
from starlette.requests import Request

from unstill.core.errors import UsageError
from unstill.service.store import EventFilter

MAX_LIMIT = 1000


class Query(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """`date` is a day in the server's time zone, which is also that of `since` and `until` if they have no offset."""

    camera: str | None = None
    zone: str | None = None
    label: str | None = None
    starred: bool = False
    date: dt.date | None = None
    since: str | None = None
    until: str | None = None
    limit: Annotated[int, Meta(ge=1)] = 100
    cursor: Annotated[str, Meta(pattern=r"^-?\d{1,12}\.\d{1,9}_\d{1,18}\Z")] | None = None

    def create_filter(self) -> EventFilter:
        since, until = _parse_timestamp("since", self.since, -math.inf), _parse_timestamp("until", self.until, math.inf)
        if self.date:
            since = max(since, _parse_timestamp("date", f"{self.date}", since))
            until = min(until, _parse_timestamp("date", f"{self.date}T24:00", until))
        return EventFilter(self.camera, self.zone, self.label, self.starred, since, until)

    def parse_cursor(self) -> tuple[float, int] | None:
        timestamp, _, event_id = (self.cursor or "").partition("_")
        return (float(timestamp), int(event_id)) if self.cursor else None


def parse_query(request: Request) -> Query:
    """Empty values, which forms send, are ignored. A `limit` above `MAX_LIMIT` is reduced to it."""
    values = {name: value for name, value in request.query_params.items() if value}
    query = msgspec.convert(values, Query, strict=False)
    query.limit = min(query.limit, MAX_LIMIT)
    return query


def _parse_timestamp(name: str, text: str | None, default: float) -> float:
    if text is None:
        return default
    # An unescaped "+" of a UTC offset arrives as a space.
    iso_text = text[:11] + text[11:].replace(" ", "+")
    try:
        return dt.datetime.fromisoformat(iso_text).timestamp()
    except ValueError, OverflowError, OSError:
        raise UsageError(f"{name} must be an ISO 8601 time such as 2027-01-31T08:00:00Z, got {text!r:.60}.") from None
