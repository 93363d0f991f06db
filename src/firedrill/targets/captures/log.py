"""An attempt's log messages, which become one file of JSON lines."""

from pathlib import Path

from firedrill.model.attachments import FileRedaction
from firedrill.model.values import encode, printable_unicode
from firedrill.targets.captures.files import NotKeptError, OfferedFile

MAX_MESSAGES = 4096
MAX_MESSAGE_BYTES = 16 * 2**10
MAX_BYTES = 2**20
LOG_FILE = OfferedFile(Path(), "capture-logs.txt", "text/plain", FileRedaction("not_applied", None))


class CaptureLog:
    """Holds messages as JSON lines, within the limits."""

    def __init__(self) -> None:
        self.lines: list[bytes] = []
        self._bytes = 0

    def add(self, interaction_id: str | None, message: object) -> None:
        if not isinstance(message, str):
            raise NotKeptError("UNAVAILABLE", f"A log message must be a string, not {type(message).__name__}.")
        message = printable_unicode(message)
        if len(message.encode()) > MAX_MESSAGE_BYTES:
            raise NotKeptError("LOG_TOO_LARGE", "A log message is over 16 KiB. Split it, or capture it as a file.")
        place = {"interactionId": interaction_id} if interaction_id else {}
        line = encode(place | {"message": message}) + b"\n"
        if len(self.lines) == MAX_MESSAGES or self._bytes + len(line) > MAX_BYTES:
            raise NotKeptError(
                "LOG_LIMIT_EXCEEDED", "The log is full at 4,096 messages or 1 MiB. Capture a file instead."
            )
        self.lines.append(line)
        self._bytes += len(line)


def messages_of(text: str) -> list[str]:
    """Cut long text into pieces that each fit a message, at four bytes to a character."""
    size = MAX_MESSAGE_BYTES // 4
    return [text[start : start + size] for start in range(0, len(text), size)]
