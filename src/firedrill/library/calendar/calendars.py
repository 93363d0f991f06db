"""These operations serve calendars, and the account's list of them."""

from itertools import chain
from typing import Annotated, TypedDict, Unpack, get_args

from msgspec import Meta
from msgspec.structs import replace

from firedrill import Context
from firedrill.library._google import filled, new_id
from firedrill.library._vendor import Object, omit, page_of, present
from firedrill.library.calendar import account
from firedrill.library.calendar.account import api, calendar_of, calendars, primary
from firedrill.library.calendar.fields import etag
from firedrill.library.calendar.listing import bad_requests
from firedrill.library.calendar.rows import AccessRole, Calendar, zone_named

CALENDAR = "/calendars/{calendarId}"
LIST = "/users/me/calendarList"

_ERRORS = "NOT_FOUND", "FORBIDDEN", "BAD_REQUEST"
_ROLES = get_args(AccessRole)  # from the weakest


class CalendarFields(TypedDict, total=False):
    summary: str
    description: str
    location: str
    timeZone: str


def _writable(body: Object, _: Object) -> Object:
    return present(**omit(body, "kind", "etag", "id"))


def _shown(calendar: Calendar) -> Object:
    shown = {"kind": "calendar#calendar", "etag": etag(calendar), "id": calendar.id, "timeZone": calendar.time_zone}
    texts = {"summary": calendar.summary or calendar.id, "description": calendar.description}
    return filled(shown | texts | {"location": calendar.location})


def _entry(calendar: Calendar) -> Object:
    entry = {"kind": "calendar#calendarListEntry", "accessRole": calendar.access_role, "selected": True}
    return _shown(calendar) | entry | {"defaultReminders": []} | filled({"primary": calendar.primary or None})


def _save(ctx: Context, calendar: Calendar, given: CalendarFields) -> Object:
    calendar.summary = given.get("summary", calendar.summary)
    calendar.description = given.get("description", calendar.description)
    calendar.location = given.get("location", calendar.location)
    calendar.time_zone = given.get("timeZone", calendar.time_zone)
    with bad_requests(ctx):
        zone_named(calendar.time_zone)
    return _shown(calendars.save(ctx, calendar))


def _titled(ctx: Context, given: CalendarFields) -> CalendarFields:
    if not given.get("summary"):
        ctx.fail("BAD_REQUEST", "Missing title.", details={"reason": "required"})
    return given


@api.method("calendar_list.list", "GET", LIST, "BAD_REQUEST")
def list_entries(
    ctx: Context,
    maxResults: Annotated[int, Meta(ge=1)] = 100,
    pageToken: str = "",
    minAccessRole: AccessRole = "freeBusyReader",
    showDeleted: bool = False,
    showHidden: bool = False,
) -> Object:
    """List the calendars that the account can see, its own first."""
    if pageToken and not (pageToken.isdecimal() and len(pageToken) < 10):
        ctx.fail("BAD_REQUEST", "Invalid page token value.")
    roles = _ROLES[_ROLES.index(minAccessRole) :]
    others = account.calendars_in_order.rows(ctx, where=lambda one: not one.primary and one.access_role in roles)
    page = page_of(chain([primary(ctx)], others), limit=min(maxResults, 250), offset=int(pageToken or 0))
    return filled({"kind": "calendar#calendarList", "items": [*map(_entry, page.rows)], "nextPageToken": page.next})


@api.method("calendar_list.get", "GET", LIST + "/{calendarId}", "NOT_FOUND")
def get_entry(ctx: Context, calendarId: str) -> Object:
    """Get a calendar, with the account's access to it."""
    return _entry(calendar_of(ctx, calendarId))


@api.method("calendars.get", "GET", CALENDAR, "NOT_FOUND")
def get(ctx: Context, calendarId: str) -> Object:
    """Get a calendar's title and time zone."""
    return _shown(calendar_of(ctx, calendarId))


@api.method("calendars.insert", "POST", "/calendars", "BAD_REQUEST", read=_writable)
def insert(ctx: Context, **given: Unpack[CalendarFields]) -> Object:
    """Create a secondary calendar."""
    return _save(ctx, Calendar(f"{new_id(ctx)}@group.calendar.google.com"), _titled(ctx, given))


@api.method("calendars.update", "PUT", CALENDAR, *_ERRORS, read=_writable)
def update(ctx: Context, calendarId: str, **given: Unpack[CalendarFields]) -> Object:
    """Replace a calendar's title, description and location."""
    calendar = account.writable_calendar(ctx, calendarId, "owner")
    return _save(ctx, replace(calendar, description="", location=""), _titled(ctx, given))


@api.method("calendars.patch", "PATCH", CALENDAR, *_ERRORS, read=_writable)
def patch(ctx: Context, calendarId: str, **given: Unpack[CalendarFields]) -> Object:
    """Change some of a calendar's fields."""
    return _save(ctx, account.writable_calendar(ctx, calendarId, "owner"), given)


@api.method("calendars.delete", "DELETE", CALENDAR, *_ERRORS)
def delete(ctx: Context, calendarId: str) -> None:
    """Delete a secondary calendar, with its events."""
    calendar = account.writable_calendar(ctx, calendarId, "owner")
    if calendar.primary:
        ctx.fail("BAD_REQUEST", "Cannot delete primary calendar.", details={"reason": "cannotDeletePrimaryCalendar"})
    for row_id, event in account.events.table.scan(ctx):
        if event.calendar.lower() in calendar.keys:
            account.events.table.delete(ctx, row_id)
    calendars.delete(ctx, calendar)


@api.method("settings.get", "GET", "/users/me/settings/{setting}")
def get_setting(ctx: Context, setting: str) -> Object:
    """Get the setting `timezone`."""
    if setting != "timezone":
        raise NotImplementedError('The only setting that it has is "timezone".')
    return {"kind": "calendar#setting", "id": setting, "value": primary(ctx).time_zone}
