"""These operations read events, and free/busy times."""

import heapq
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import islice
from typing import Annotated, Literal, TypedDict, Unpack

from msgspec import Meta

from firedrill import Context
from firedrill.library._google import filled
from firedrill.library._vendor import Object, now
from firedrill.library.calendar import account
from firedrill.library.calendar.account import api, by_series, calendar_of, events_between, position
from firedrill.library.calendar.fields import Rfc3339, ical_uid, read_instant, rfc3339, show_event, shows_details
from firedrill.library.calendar.rows import Calendar, CalendarEvent, zone_named

EVENTS = "/calendars/{calendarId}/events"

_MAX_RESULTS = 2500


class Window(TypedDict, total=False):
    calendarId: str
    timeMin: Rfc3339
    timeMax: Rfc3339
    timeZone: str
    maxResults: Annotated[int, Meta(ge=1)]
    pageToken: str
    showDeleted: bool
    alwaysIncludeEmail: bool  # Google ignores it


class Filters(Window, total=False):
    q: str
    singleEvents: Annotated[bool, Meta(description="Whether to list a series' instances, and not the series.")]
    orderBy: Literal["startTime", "updated"]
    updatedMin: Rfc3339
    iCalUID: str
    eventTypes: list[Literal["birthday", "default", "focusTime", "fromGmail", "outOfOffice", "workingLocation"]]
    privateExtendedProperty: list[str]
    sharedExtendedProperty: list[str]
    showHiddenInvitations: bool  # none is hidden


class Item(TypedDict):
    id: str


@contextmanager
def bad_requests(ctx: Context) -> Iterator[None]:
    """Answer a ValueError from reading the caller's values as Google does."""
    try:
        yield
    except ValueError as error:
        ctx.fail("BAD_REQUEST", str(error), details={"reason": "invalid"})


def _bounds(ctx: Context, given: Window) -> tuple[datetime | None, datetime | None]:
    with bad_requests(ctx):
        zone_named(given.get("timeZone", "UTC"))
        since = read_instant(given["timeMin"]) if "timeMin" in given else None
        until = read_instant(given["timeMax"]) if "timeMax" in given else None
    if since and until and until < since:
        ctx.fail("BAD_REQUEST", "The specified time range is empty.", details={"reason": "timeRangeEmpty"})
    return since, until


def _resumed(ctx: Context, given: Window) -> tuple[float, str] | None:
    """Return the position after which a page starts."""
    if not given.get("pageToken"):
        return None
    match = re.fullmatch(r"(-?[0-9]{1,12}\.[0-9]{1,9})_(.+)", given["pageToken"])
    if not match:
        ctx.fail("BAD_REQUEST", "Invalid page token value.")
    return float(match[1]), match[2]


def _page(
    ctx: Context, calendar: Calendar, given: Window, found: Iterable[tuple[tuple[float, str], CalendarEvent]]
) -> Object:
    """Return a page of events, which come in the order of their positions."""
    after = _resumed(ctx, given)
    limit = min(given.get("maxResults", 250), _MAX_RESULTS)
    items = list(islice((item for item in found if after is None or item[0] > after), limit + 1))
    own = account.primary(ctx)
    shown = {
        "kind": "calendar#events",
        "summary": calendar.summary or calendar.id,
        "updated": rfc3339(now(ctx), UTC, "milliseconds"),
        "timeZone": calendar.time_zone,
        "accessRole": calendar.access_role,
        "defaultReminders": [],
        "items": [show_event(event, calendar, own, given.get("timeZone")) for _, event in items[:limit]],
    }
    if len(items) > limit:
        shown["nextPageToken"] = "{}_{}".format(*items[limit - 1][0])
    return shown


def _matches(event: CalendarEvent, calendar: Calendar, given: Filters) -> bool:
    if words := given.get("q", "").replace('"', " ").casefold().split():
        people = [event.organizer, *event.attendees, *(guest.display_name for guest in event.guests.values())]
        text = " ".join([event.summary, event.description, event.location, *people]).casefold()
        if not (shows_details(event, calendar) and all(word in text for word in words)):
            return False
    properties = event.options.get("extendedProperties", {})
    wanted = {"private": given.get("privateExtendedProperty", []), "shared": given.get("sharedExtendedProperty", [])}
    for kind, pairs in wanted.items():
        if not set(pairs) <= {f"{name}={value}" for name, value in properties.get(kind, {}).items()}:
            return False
    if "eventTypes" in given and event.options.get("eventType", "default") not in given["eventTypes"]:
        return False
    return given.get("iCalUID") in (None, ical_uid(event))


@api.method("events.list", "GET", EVENTS, "NOT_FOUND", "BAD_REQUEST")
def list_events(ctx: Context, **given: Unpack[Filters]) -> Object:
    """List a calendar's events that end after `timeMin` and start before `timeMax`."""
    calendar = calendar_of(ctx, given.get("calendarId", "primary"))
    since, until = _bounds(ctx, given)
    expands = given.get("singleEvents", False)
    if given.get("orderBy") == "startTime" and not expands:
        ctx.fail("BAD_REQUEST", "The requested ordering is not available for the particular query.")
    if re.search(r"(^|\s)(-\w|OR\s)", given.get("q", "")):
        raise NotImplementedError("It searches events by words alone, with no operators.")
    with bad_requests(ctx):
        updated_min = read_instant(given["updatedMin"]) if "updatedMin" in given else None

    def is_shown(event: CalendarEvent) -> bool:
        if event.status != "cancelled" or given.get("showDeleted") or updated_min:
            return True
        series = account.events.get(ctx, event.recurring_event_id or "")  # whose gaps the caller must know of
        return not expands and series is not None and series.status != "cancelled"

    def wanted(event: CalendarEvent) -> bool:
        is_recent = updated_min is None or event.updated >= updated_min
        return is_recent and is_shown(event) and _matches(event, calendar, given)

    if given.get("orderBy") == "updated":
        found = events_between(ctx, calendar, since, until, where=wanted, expands=expands)
        return _page(ctx, calendar, given, sorted(((one.updated.timestamp(), one.id), one) for one in found))
    resumes_at, _ = _resumed(ctx, given) or (None, None)
    found = events_between(ctx, calendar, since, until, where=wanted, expands=expands, resumes_at=resumes_at)
    return _page(ctx, calendar, given, ((position(event), event) for event in found))


@api.method("events.instances", "GET", EVENTS + "/{eventId}/instances", "NOT_FOUND", "BAD_REQUEST")
def list_instances(ctx: Context, eventId: str, **given: Unpack[Window]) -> Object:
    """List the instances of a recurring event."""
    calendar = calendar_of(ctx, given.get("calendarId", "primary"))
    series = account.event_of(ctx, calendar, eventId)
    since, until = _bounds(ctx, given)
    if not series.recurrence:
        raise NotImplementedError("It lists the instances only of a recurring event.")
    hidden = () if given.get("showDeleted") else ("cancelled",)
    exceptions = sorted(by_series.rows(ctx, series.id), key=position)
    streams: list[Iterable[CalendarEvent]] = [
        [one for one in exceptions if one.status not in hidden and account.overlaps(one, since, until)]
    ]
    if series.status not in hidden:
        streams.append(account.unchanged_instances(series, exceptions, since, until))
    return _page(ctx, calendar, given, ((position(one), one) for one in heapq.merge(*streams, key=position)))


@api.method("events.get", "GET", EVENTS + "/{eventId}", "NOT_FOUND", "BAD_REQUEST")
def get_event(
    ctx: Context,
    eventId: str,
    calendarId: str = "primary",
    timeZone: str | None = None,
    alwaysIncludeEmail: bool = False,
) -> Object:
    """Get an event, or an instance of one, even if it was cancelled."""
    calendar = calendar_of(ctx, calendarId)
    with bad_requests(ctx):
        zone_named(timeZone or "UTC")
    return show_event(account.event_of(ctx, calendar, eventId), calendar, account.primary(ctx), timeZone)


@api.method("freebusy.query", "POST", "/freeBusy", "BAD_REQUEST")
def query(
    ctx: Context,
    timeMin: Rfc3339,
    timeMax: Rfc3339,
    items: Annotated[list[Item], Meta(max_length=50)],
    timeZone: str = "UTC",
    calendarExpansionMax: int = 50,
    groupExpansionMax: int = 100,
) -> Object:
    """Say when each of these calendars is busy. A person's calendar has their address as its id."""
    since, until = _bounds(ctx, {"timeMin": timeMin, "timeMax": timeMax, "timeZone": timeZone})
    assert since and until
    if len(items) > calendarExpansionMax:
        raise NotImplementedError("It does not cut the list of calendars at calendarExpansionMax.")
    zone = zone_named(timeZone)
    answers: Object = {}
    for item in items:
        if calendar := account.find_calendar(ctx, item["id"]):
            spans = _busy(ctx, calendar, since, until)
            answers[item["id"]] = {"busy": [{"start": rfc3339(a, zone), "end": rfc3339(b, zone)} for a, b in spans]}
        else:
            answers[item["id"]] = {"errors": [{"domain": "global", "reason": "notFound"}], "busy": []}
    window = {"timeMin": rfc3339(since, UTC, "milliseconds"), "timeMax": rfc3339(until, UTC, "milliseconds")}
    return filled({"kind": "calendar#freeBusy", **window, "calendars": answers})


def _busy(ctx: Context, calendar: Calendar, since: datetime, until: datetime) -> list[tuple[datetime, datetime]]:
    """Return the busy times within a window, joined where they touch."""
    spans: list[tuple[datetime, datetime]] = []
    for event in events_between(ctx, calendar, since, until, where=lambda one: one.blocks(calendar), expands=True):
        start, end = max(event.start, since), min(event.end, until)
        if spans and start <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        elif start < end:
            spans.append((start, end))
    return spans
