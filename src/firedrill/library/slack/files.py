"""These operations upload, share, read and delete files."""

from collections.abc import Callable
from functools import cache
from typing import Annotated

from msgspec import Meta, Struct

from firedrill import Context
from firedrill.library._text import Encoding, as_bytes, as_text
from firedrill.library._vendor import Object, failure_of, now_s, present
from firedrill.library.slack import workspace
from firedrill.library.slack.api import Count, TeamId, method, paging, tool
from firedrill.library.slack.blocks import check_blocks
from firedrill.library.slack.chat import BAD_DESTINATION, Blocks
from firedrill.library.slack.history import whole_seconds
from firedrill.library.slack.messages import post
from firedrill.library.slack.stored_files import SlackFile, files, uploads
from firedrill.library.slack.workspace import me

_PRIVATE = ""  # in place of a channel, for a file that is shared nowhere

# A file is also under None, which stands for any channel and for any user.
_listed = files.table.index(
    lambda file: [None, *(file.channels or [_PRIVATE])], lambda file: [None, file.user], order=lambda file: file.created
)
_channels_by_visibility = workspace.channels.table.index(lambda channel: channel.is_visible)


class Uploaded(Struct):
    id: str
    title: str | None = None
    highlight_type: str | None = None


@method("files.getUploadURLExternal")
def start_upload(
    ctx: Context,
    filename: Annotated[str, Meta(min_length=1)],
    length: Annotated[int, Meta(ge=1)],
    alt_txt: str | None = None,
    snippet_type: str | None = None,
) -> Object:
    """Start an upload. Send the content with files.send_content, then call files.complete_upload_external."""
    file = SlackFile(workspace.new_id(ctx, "F"), filename, user=me(ctx).id, created=now_s(ctx))
    uploads.add(ctx, file)
    return {"file_id": file.id, "upload_url": f"/upload/v1/{file.id}"}


def _decode_content(request: Object) -> Object:
    data = request["body"].get("value", b"")
    if request["body"]["kind"] == "multipart":
        data = next((part["value"] for part in data if part["filename"]), b"")
    content, encoding = as_text(data)
    return {"arguments": {"file": request["path"]["file"], "content": content, "encoding": encoding}}


def _decode_download(request: Object) -> Object:
    return {"arguments": {"file": request["path"]["team_and_file"].rpartition("-")[2]}}


def _encode_content(call: Object) -> Object:
    """Answer as Slack's file host does, with a status and no JSON."""
    if call["outcome"]["status"] != "ok":
        failure = failure_of(call, statuses={"FILE_NOT_FOUND": 404})
        return {"status": failure.status, "body": {"kind": "text", "value": failure.message}}
    value = call["outcome"]["value"]
    if "size" in value:
        return {"body": {"kind": "text", "value": f"OK - {value['size']}"}}
    data = as_bytes(value["content"], value["encoding"])
    return {"body": {"kind": "bytes", "value": data, "contentType": value["mimetype"]}}


@tool.route(
    "POST",
    "/upload/v1/{file}",
    auth={"kind": "none"},  # the address is the secret
    body=("none", "multipart", "bytes"),
    decode=_decode_content,
    encode=_encode_content,
)
@tool.operation("files.send_content", errors=["FILE_NOT_FOUND"], idempotency="none")
def send_content(ctx: Context, file: str, content: str, encoding: Encoding = "utf-8") -> Object:
    """Send the content of an upload that was started."""
    upload = uploads.get(ctx, file) or ctx.fail("FILE_NOT_FOUND", f"No upload {file} was started.")
    data = as_bytes(content, encoding)
    upload.content, upload.encoding = as_text(data)
    uploads.save(ctx, upload)
    return {"size": len(data)}


@method("files.completeUploadExternal", "FILE_NOT_FOUND", "INVALID_BLOCKS", *BAD_DESTINATION)
def complete_upload(
    ctx: Context,
    files: Annotated[list[Uploaded], Meta(min_length=1)],
    channel_id: str | None = None,
    channels: str = "",
    initial_comment: str = "",
    blocks: Blocks = None,
    thread_ts: str | None = None,
) -> Object:
    """Finish uploads, and share them in a message to each channel or user, by id. With none, they stay private."""
    given = filter(None, [channel_id, *map(str.strip, channels.split(","))])
    ids = list(dict.fromkeys(_place_to_share(ctx, id) for id in given))
    check_blocks(ctx, blocks)
    done = [_completed(ctx, upload, ids) for upload in files]
    content = {"text": initial_comment, "blocks": None if initial_comment else blocks}
    for id in ids:
        post(ctx, id, me(ctx).id, thread_ts, False, options={"files": [file.id for file in done]}, **content)
    return {"files": [file.shown() for file in done]}


def _place_to_share(ctx: Context, id: str) -> str:
    if user := workspace.users.get(ctx, id):
        return workspace.direct_messages(ctx, user)[0].id
    return workspace.joined(ctx, workspace.unarchived(ctx, workspace.channel_by_id(ctx, id))).id


def _completed(ctx: Context, upload: Uploaded, channels: list[str]) -> SlackFile:
    file = uploads.get(ctx, upload.id)
    if not (file and file.content):
        ctx.fail("FILE_NOT_FOUND", f"Nothing was uploaded as {upload.id}.")
    uploads.delete(ctx, file)
    file.title = upload.title or file.name
    file.channels = channels
    files.add(ctx, file)
    return file


@method("files.list", "INVALID_ARGUMENTS")
def list_(
    ctx: Context,
    channel: str | None = None,
    user: str | None = None,
    ts_from: str | float | None = None,
    ts_to: str | float | None = None,
    count: Count = 100,
    page: Count = 1,
    team_id: TeamId = None,
) -> Object:
    """List the files that the caller can see, newest first."""
    group = channel or None, user or None
    low, high = whole_seconds(ctx, ts_from, ts_to)
    window: Object = {"low": low, "high": high, "where": _visibility(ctx), "reverse": True}
    found = _listed.page(ctx, *group, limit=count, offset=(page - 1) * count, **window)
    if low or high:
        total = sum(1 for _ in _listed.rows(ctx, *group, **window))
    else:
        total = _listed.count(ctx, *group) - _count_hidden(ctx, *group)
    return {"files": [file.shown() for file in found.rows], "paging": paging(total, page, count)}


def _count_hidden(ctx: Context, channel: str | None, user: str | None) -> int:
    """Count the files of a list that the caller cannot see, reading only those in channels that are closed to it."""
    closed = [one.id for one in _channels_by_visibility.rows(ctx, False) if channel in (None, one.id)]
    can_see = _visibility(ctx)
    hidden = len({file.id for id in closed for file in _listed.rows(ctx, id, user) if not can_see(file)})
    if channel or user == me(ctx).id:
        return hidden
    own = 0 if user else _listed.count(ctx, _PRIVATE, me(ctx).id)
    return hidden + _listed.count(ctx, _PRIVATE, user) - own


@method("files.info", "FILE_NOT_FOUND")
def info(ctx: Context, file: str) -> Object:
    """Get a file's details, and its content if that is text."""
    found = _visible(ctx, file)
    text = found.content if found.encoding == "utf-8" else None
    return {"file": found.shown(), "comments": [], "response_metadata": {"next_cursor": ""}} | present(content=text)


@tool.route("GET", "/files-pri/{team_and_file}/{name:path}", decode=_decode_download, encode=_encode_content)
@tool.operation("files.download", errors=["FILE_NOT_FOUND"], idempotency="none")
def download(ctx: Context, file: str) -> Object:
    """Get a file's content, as its `url_private` does."""
    found = _visible(ctx, file)
    return {"content": found.content, "encoding": found.encoding, "mimetype": found.mimetype}


@method("files.delete", "FILE_NOT_FOUND", "CANT_DELETE_FILE")
def delete(ctx: Context, file: str) -> Object:
    """Delete one of the caller's own files."""
    found = _visible(ctx, file)
    if found.user != me(ctx).id:
        ctx.fail("CANT_DELETE_FILE", f"The file {file} is someone else's.")
    files.delete(ctx, found)
    return {}


def _visible(ctx: Context, id: str) -> SlackFile:
    found = files.get(ctx, id)
    if found and _visibility(ctx)(found):
        return found
    return ctx.fail("FILE_NOT_FOUND", f"There is no file {id}.")


def _visibility(ctx: Context) -> Callable[[SlackFile], bool]:
    """Return a test of whether the caller can see a file, which reads each channel once."""
    caller = me(ctx).id

    @cache
    def is_open(id: str) -> bool:
        channel = workspace.channels.get(ctx, id)
        return channel is None or channel.is_visible

    return lambda file: file.user == caller or any(map(is_open, file.channels))
