"""These classes say what is stored of calendars and events."""

from datetime import UTC, datetime, tzinfo
from typing import Annotated, Any, Literal, TypeAlias
from zoneinfo import ZoneInfo

from msgspec import Struct

from firedrill import Untrusted
from firedrill.library._vendor import Instant

AccessRole: TypeAlias = Literal["freeBusyReader", "reader", "writer", "owner"]
Status: TypeAlias = Literal["confirmed", "tentative", "cancelled"]
Transparency: TypeAlias = Literal["opaque", "transparent"]
Visibility: TypeAlias = Literal["default", "public", "private", "confidential"]
Response: TypeAlias = Literal["needsAction", "declined", "tentative", "accepted"]

PRIMARY = "primary"
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Calendar(Struct):
    id: str  # for a person's, their address
    summary: str = ""
    description: Annotated[str, Untrusted] = ""
    location: str = ""
    time_zone: str = "UTC"
    access_role: AccessRole = "owner"
    primary: bool = False

    @property
    def zone(self) -> ZoneInfo:
        return _row_zone(self)

    @property
    def key(self) -> str:
        """Return what an event's `calendar` is set to."""
        return PRIMARY if self.primary else self.id

    @property
    def keys(self) -> list[str]:
        """Return each of the `places` that puts an event on this calendar."""
        return list(dict.fromkeys([self.key.lower(), self.id.lower()]))


class Guest(Struct):
    response_status: Response = "needsAction"
    display_name: str = ""
    comment: Annotated[str, Untrusted] = ""
    optional: bool = False
    resource: bool = False
    additional_guests: int = 0


class CalendarEvent(Struct, kw_only=True):
    id: str
    start: Instant
    end: Instant
    calendar: str = PRIMARY
    summary: Annotated[str, Untrusted] = ""
    description: Annotated[str, Untrusted] = ""
    location: Annotated[str, Untrusted] = ""
    all_day: bool = False  # then it starts and ends at midnight in its zone
    time_zone: str = ""  # in which it recurs; by default, the offset of `start`
    recurrence: list[str] = []
    recurring_event_id: str | None = None
    original_start: Instant | None = None
    status: Status = "confirmed"
    transparency: Transparency = "opaque"
    visibility: Visibility = "default"
    organizer: str = ""  # by default, its calendar
    attendees: list[str] = []
    guests: dict[str, Guest] = {}  # what more is known of an attendee, by address
    notified: list[str] = []  # everyone whom the agent had Google mail about it
    options: dict[str, Any] = {}  # reminders, colors and the like, under Google's names
    created: Instant = EPOCH
    updated: Instant = EPOCH
    sequence: int = 0

    @property
    def zone(self) -> tzinfo:
        return _row_zone(self) if self.time_zone else self.start.tzinfo or UTC

    @property
    def places(self) -> set[str]:
        """Return the calendars that it is on: its own, its organizer's and each attendee's."""
        return {place.lower() for place in (self.calendar, self.organizer, *self.attendees) if place}

    def guest(self, address: str) -> Guest:
        return next((guest for key, guest in self.guests.items() if key.lower() == address.lower()), Guest())

    def blocks(self, calendar: Calendar) -> bool:
        """Say whether it makes a calendar busy."""
        if self.status == "cancelled" or self.transparency == "transparent" or self.places.isdisjoint(calendar.keys):
            return False
        return self.guest(calendar.id).response_status != "declined"


def _row_zone(row: Calendar | CalendarEvent) -> ZoneInfo:
    """Return a stored zone. A wrong one is the mistake of whoever wrote the row, and must not fail the agent."""
    try:
        return zone_named(row.time_zone)
    except ValueError as error:
        raise NotImplementedError(f'Mend the time_zone of the starting row "{row.id}": {error}.') from None


def zone_named(name: str) -> ZoneInfo:
    """Return an IANA time zone. Raises ValueError."""
    try:
        return ZoneInfo(name)
    except (ValueError, LookupError, OSError):
        raise ValueError(f'"{name:.100}" is not a time zone, such as Europe/Zurich') from None
