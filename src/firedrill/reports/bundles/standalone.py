"""Render a report as one file, to send to someone."""

from base64 import b64encode
from pathlib import Path

from firedrill.model.attachments import FileAttachment
from firedrill.reports.attempt.page import RunPage
from firedrill.reports.bundles.reading import ReportLike, read_entries
from firedrill.reports.bundles.verify import verify_report
from firedrill.reports.render import offline

_SHOWN_INLINE = ("image/png", "image/jpeg", "image/webp", "video/webm")


def standalone_page(report: ReportLike) -> bytes:
    """Verify a bundle, and render its page with its attachments inside it."""
    verified = verify_report(report)
    files = {saved.attachment.id: Path(saved.path) for saved in verified.attachments}

    def data_url(file: FileAttachment) -> str:
        return f"data:{harmless_type(file)};base64,{b64encode(files[file.id].read_bytes()).decode()}"

    page = RunPage(
        verified.result,
        read_entries(verified.directory),
        attachment_url=data_url,
        saved_url=lambda _: None,
        files=files,
    )
    return offline().render("run.html", page=page, standalone=True)


def harmless_type(file: FileAttachment) -> str:
    """Return the type to serve an attachment under. A browser only downloads what is not a picture or a video."""
    if file.media_type not in _SHOWN_INLINE:
        return "application/octet-stream"
    return file.media_type
