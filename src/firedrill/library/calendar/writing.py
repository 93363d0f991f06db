"""These operations create, change, move and cancel events."""

import re
from typing import Annotated, Literal, TypedDict, Unpack

from msgspec import Meta
from msgspec.structs import asdict, replace

from firedrill import Context
from firedrill.library._google import new_id
from firedrill.library._vendor import Object, merged, now, omit
from firedrill.library.calendar import account
from firedrill.library.calendar.account import api, by_series, event_of, events, primary
from firedrill.library.calendar.fields import EventFields, etag, organizer_of, show_event, with_fields
from firedrill.library.calendar.listing import EVENTS, bad_requests
from firedrill.library.calendar.recurrence import instance_at
from firedrill.library.calendar.rows import Calendar, CalendarEvent

EVENT = EVENTS + "/{eventId}"

_ERRORS = "NOT_FOUND", "FORBIDDEN"
_CHANGING = *_ERRORS, "BAD_REQUEST", "CONDITION_NOT_MET"
_WRITERS = "writer", "owner"
_READ_ONLY = {"kind", "etag", "htmlLink", "hangoutLink", "created", "updated", "creator", "organizer", "locked"}
_IMMUTABLE = {"id", "iCalUID", "sequence", "recurringEventId", "originalStartTime"}
_TIMES = "start", "end", "all_day", "time_zone", "recurrence"


class Call(TypedDict, total=False):
    calendarId: str
    sendUpdates: Annotated[Literal["all", "externalOnly", "none"], Meta(description="Which attendees get a mail.")]
    sendNotifications: bool


class Write(Call, EventFields, total=False):
    conferenceDataVersion: Literal[0, 1]
    supportsAttachments: bool


class Change(Write, total=False):
    ifMatch: str
    attendeesOmitted: Annotated[bool, Meta(description="Whether to change only the attendees that are given.")]
    alwaysIncludeEmail: bool  # Google ignores it


def _new_fields(body: Object, _: Object) -> Object:
    return omit(body, *_READ_ONLY, "sequence")


def _changed_fields(body: Object, _: Object) -> Object:
    """Drop what a client sends back as it got it."""
    return omit(body, *_READ_ONLY, *_IMMUTABLE)


def _writable(ctx: Context, call: Call) -> Calendar:
    return account.writable_calendar(ctx, call.get("calendarId", "primary"), *_WRITERS)


def _current(ctx: Context, calendar: Calendar, id: str, if_match: str | None) -> CalendarEvent:
    event = event_of(ctx, calendar, id)
    if if_match not in (None, "*", etag(event)):
        ctx.fail("CONDITION_NOT_MET", "Precondition Failed")
    return event


def _is_organizer(ctx: Context, event: CalendarEvent, calendar: Calendar) -> bool:
    return organizer_of(event, primary(ctx)).lower() == calendar.id.lower()


def _written(ctx: Context, calendar: Calendar, old: CalendarEvent, fields: Object, call: Write) -> CalendarEvent:
    """Return the event with all its fields replaced."""
    conference = fields.get("conferenceData")
    if not call.get("conferenceDataVersion"):
        conference = old.options.get("conferenceData")
    elif conference and isinstance(conference.get("createRequest"), dict) and "entryPoints" not in conference:
        conference = _conference(ctx, conference["createRequest"])
    with bad_requests(ctx):
        event = with_fields(old, fields | {"conferenceData": conference}, calendar.zone)
    if event.options.get("eventType") != old.options.get("eventType"):
        raise NotImplementedError('It writes only events whose eventType is "default".')
    if event.recurrence and event.recurring_event_id:
        ctx.fail("BAD_REQUEST", "An instance of a recurring event cannot recur.")
    return event


def _conference(ctx: Context, request: Object) -> Object:
    letters = "".join(chr(ctx.random.next_integer(ord("a"), ord("z") + 1)) for _ in range(10))
    code = f"{letters[:3]}-{letters[3:7]}-{letters[7:]}"
    return {
        "createRequest": request | {"status": {"statusCode": "success"}},
        "entryPoints": [{"entryPointType": "video", "uri": f"https://meet.google.com/{code}"}],
        "conferenceSolution": {"key": {"type": "hangoutsMeet"}, "name": "Google Meet"},
        "conferenceId": code,
    }


def _save(ctx: Context, calendar: Calendar, event: CalendarEvent, call: Call, *earlier_attendees: str) -> Object:
    """Store an event, with whom Google would have mailed: its attendees if the calendar organizes it."""
    own = primary(ctx)
    mailed = [*earlier_attendees, *event.attendees]
    if not _is_organizer(ctx, event, calendar):
        mailed = [organizer_of(event, own)]
    scope = call.get("sendUpdates", "all" if call.get("sendNotifications") else "none")
    if scope == "externalOnly":  # those who do not use Google Calendar, as far as the world knows
        mailed = [address for address in mailed if not account.find_calendar(ctx, address)]
    if scope != "none":
        event.notified = [one for one in dict.fromkeys(event.notified + mailed) if one.lower() not in calendar.keys]
    event.updated = now(ctx)
    return show_event(events.save(ctx, event), calendar, own)


def _change(ctx: Context, calendar: Calendar, old: CalendarEvent, fields: Object, call: Write) -> Object:
    # Read back from what a client sees, so that a row's own spelling does not count as a change.
    seen = _written(ctx, calendar, old, show_event(old, calendar, primary(ctx)), {})
    asked = _written(ctx, calendar, old, fields, call)
    if fields.get("attendeesOmitted"):
        kept = {address: guest for address, guest in seen.guests.items() if address not in asked.attendees}
        asked.guests |= kept
        asked.attendees = list(dict.fromkeys(seen.attendees + asked.attendees))
    changes = {name: value for name, value in asdict(asked).items() if value != getattr(seen, name)}
    if changes.keys() & _TIMES:
        changes |= {name: getattr(asked, name) for name in _TIMES} | {"sequence": old.sequence + 1}
    event = replace(old, **changes)
    if not _is_organizer(ctx, old, calendar):
        others = (seen.guests.keys() | asked.guests.keys()).difference(calendar.keys)
        if changes.keys() - {"guests", "options"} or any(seen.guest(one) != asked.guest(one) for one in others):
            raise NotImplementedError("Of an event that someone else organizes, it changes only one's own response.")
    if old.recurrence:
        _update_exceptions(ctx, old, event, changes)
    return _save(ctx, calendar, event, call, *old.attendees)


def _update_exceptions(ctx: Context, old: CalendarEvent, series: CalendarEvent, changes: Object) -> None:
    """Drop the exceptions to instances that are gone, and pass changes on to the fields that the others share."""
    for exception in list(by_series.rows(ctx, old.id)):
        if not (series.recurrence and exception.original_start and instance_at(series, exception.original_start)):
            events.delete(ctx, exception)
            continue
        shared = [name for name in changes.keys() - _TIMES if getattr(exception, name) == getattr(old, name)]
        inherited = {name: changes[name] for name in shared}
        if series.status == "cancelled":
            inherited["status"] = "cancelled"
        events.save(ctx, replace(exception, **inherited))


@api.method("events.insert", "POST", EVENTS, *_ERRORS, "BAD_REQUEST", "CONFLICT", read=_new_fields)
def insert(ctx: Context, id: str | None = None, **given: Unpack[Write]) -> Object:
    """Create an event. Nothing stops it from overlapping another."""
    calendar = _writable(ctx, given)
    if id is not None and not re.fullmatch("[a-v0-9]{5,1024}", id):
        ctx.fail("BAD_REQUEST", "Invalid resource id value.", details={"reason": "invalid"})
    if id and (taken := events.get(ctx, id)) and not taken.places.isdisjoint(calendar.keys):
        ctx.fail("CONFLICT", "The requested identifier already exists.")
    if id and (taken or len(id) > 480):
        raise NotImplementedError("An event's id must be unique among all calendars here, and at most 480 letters.")
    blank = CalendarEvent(id=id or new_id(ctx), calendar=calendar.key, start=now(ctx), end=now(ctx), created=now(ctx))
    return _save(ctx, calendar, _written(ctx, calendar, blank, dict(given), given), given)


@api.method("events.update", "PUT", EVENT, *_CHANGING, read=_changed_fields)
def update(ctx: Context, eventId: str, **given: Unpack[Change]) -> Object:
    """Replace all of an event's fields, so that those which are left out are erased."""
    calendar = _writable(ctx, given)
    return _change(ctx, calendar, _current(ctx, calendar, eventId, given.get("ifMatch")), dict(given), given)


@api.method("events.patch", "PATCH", EVENT, *_CHANGING, read=_changed_fields)
def patch(ctx: Context, eventId: str, **given: Unpack[Change]) -> Object:
    """Change some of an event's fields. A list, such as `attendees`, is replaced whole."""
    calendar = _writable(ctx, given)
    old = _current(ctx, calendar, eventId, given.get("ifMatch"))
    return _change(ctx, calendar, old, merged(show_event(old, calendar, primary(ctx)), given), given)


@api.method("events.delete", "DELETE", EVENT, *_ERRORS, "DELETED", "CONDITION_NOT_MET")
def delete(ctx: Context, eventId: str, ifMatch: str | None = None, **given: Unpack[Call]) -> None:
    """Cancel an event, a whole series, or one instance."""
    calendar = _writable(ctx, given)
    event = _current(ctx, calendar, eventId, ifMatch)
    if event.status == "cancelled":
        ctx.fail("DELETED", "Resource has been deleted")
    if event.calendar.lower() not in calendar.keys:
        raise NotImplementedError("It cannot take an event of another calendar off an attendee's alone.")
    for exception in list(by_series.rows(ctx, event.id)):
        events.save(ctx, replace(exception, status="cancelled"))
    _save(ctx, calendar, replace(event, status="cancelled"), given)


@api.method("events.move", "POST", EVENT + "/move", *_ERRORS, "BAD_REQUEST")
def move(ctx: Context, eventId: str, destination: str, **given: Unpack[Call]) -> Object:
    """Move an event to another calendar, which becomes its organizer."""
    calendar = _writable(ctx, given)
    target = _writable(ctx, {"calendarId": destination})
    event = event_of(ctx, calendar, eventId)
    if event.recurring_event_id:
        ctx.fail("BAD_REQUEST", "Cannot change the organizer of an instance.")
    if not _is_organizer(ctx, event, calendar):
        ctx.fail("FORBIDDEN", "The operation can only be performed by the organizer of the event.")
    for exception in list(by_series.rows(ctx, event.id)):
        events.save(ctx, replace(exception, calendar=target.key, organizer=""))
    return _save(ctx, target, replace(event, calendar=target.key, organizer=""), given)
