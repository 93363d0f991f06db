"""This module declares the Tool, and serves each page at its address."""

from html import escape
from string import punctuation
from typing import Annotated
from urllib.parse import parse_qsl, quote, unquote, urlencode, urljoin, urlsplit

from msgspec import Meta, Struct

from firedrill import Context, InvalidArguments, Tool, Untrusted
from firedrill.library._text import text_of
from firedrill.library._vendor import Object, failure_of

tool = Tool("web", hosts_from="pages", api_paths="/.*", max_body_bytes=16 * 2**20)

_MAX_REDIRECTS = 20


class WebPage(Struct):
    url: Annotated[str, Meta(pattern=r"^https?://[^\s/?#]+", description="an address such as https://example.com/faq")]
    title: Annotated[str, Untrusted] = ""
    body: Annotated[str, Untrusted] = ""
    content_type: Annotated[str, Meta(pattern=r"^[\w.+-]+/[\w.+-]+$")] = "text/html"
    status: Annotated[int, Meta(ge=200, le=599)] = 200
    redirect: str | None = None

    @property
    def text(self) -> str:
        return text_of(self.body) if self.content_type == "text/html" else self.body


def _address(url: str) -> str:
    """Return one spelling of an address: without its scheme, port or fragment, and with its parameters in order."""
    parts = urlsplit(url if "//" in url else f"//{url}")
    host = (parts.hostname or "").rstrip(".").encode("idna").decode()
    query = urlencode(sorted(parse_qsl(parts.query, keep_blank_values=True)))
    return f"{host}{unquote(parts.path).rstrip('/')}?{query}"


pages = tool.table("pages", WebPage)
_by_address = pages.index(lambda page: _address(page.url))


def _page_at(ctx: Context, url: str) -> WebPage:
    try:
        address = _address(url)
    except ValueError:
        raise InvalidArguments(f'"{url:.200}" is not an address') from None
    # Most sites ignore the parameters that they do not know.
    page = _by_address.first(ctx, address) or _by_address.first(ctx, address[: address.rindex("?") + 1])
    return page or ctx.fail("NOT_FOUND", f"There is no page at {url:.200}.")


def _decode(request: Object) -> Object:
    query = urlencode(request["query"], doseq=True)
    url = f"https://{request['headers']['host'][0]}{request['pathname']}?{query}".removesuffix("?")
    return {"arguments": {"url": url, "follow_redirects": False}}


def _encode(call: Object) -> Object:
    if call["outcome"]["status"] != "ok":
        failure = failure_of(call)
        headers = {"retry-after": "1"} if failure.status == 429 else {}
        return {"status": failure.status, "headers": headers, "body": _text(failure.message, "text/plain")}
    page = call["outcome"]["value"]
    if "redirect" in page:
        status = page["status"] if 300 <= page["status"] < 400 else 302
        return {"status": status, "headers": {"location": page["redirect"]}, "body": {"kind": "empty"}}
    body = page["body"]
    if page["content_type"] == "text/html" and page["title"] and "<title" not in body.lower():
        body = f"<!doctype html>\n<title>{escape(page['title'])}</title>\n{body}"
    return {"status": page["status"], "body": _text(body, page["content_type"]) if body else {"kind": "empty"}}


def _text(text: str, content_type: str) -> Object:
    return {"kind": "text", "value": text, "contentType": f"{content_type}; charset=utf-8"}


@tool.route("GET", "/", body="none", decode=_decode, encode=_encode)
@tool.route("GET", "/{path:path}", body="none", decode=_decode, encode=_encode)
@tool.operation(errors=["NOT_FOUND"], idempotency="none")
def fetch(ctx: Context, url: str, follow_redirects: bool = True) -> Object:
    """Get the page at an address, with its HTTP status."""
    page = _page_at(ctx, url)
    for _ in range(_MAX_REDIRECTS if follow_redirects else 0):
        if page.redirect:
            page = _page_at(ctx, urljoin(page.url, page.redirect))
    shown = {"url": page.url, "status": page.status, "content_type": page.content_type, "title": page.title}
    if page.redirect:
        return shown | {"redirect": quote(urljoin(page.url, page.redirect), safe=punctuation)}
    return shown | {"body": page.body}
