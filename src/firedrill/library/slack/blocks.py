"""These are the rules of Block Kit that messages most often break. Slack then posts nothing."""

from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Struct, ValidationError, convert

from firedrill import Context
from firedrill.library._vendor import Object

_MAX_BLOCKS = 50
_UNCHECKED = """alert auth_provider call card carousel container context_actions data_table data_visualization divider
    file input layout plan rich_text table task_card video"""

Kind: TypeAlias = Literal["plain_text", "mrkdwn"]


class _Text(Struct):
    type: Kind
    text: Annotated[str, Meta(min_length=1, max_length=3000)]


class _Field(Struct):
    type: Kind
    text: Annotated[str, Meta(min_length=1, max_length=2000)]


class _Title(Struct):
    type: Literal["plain_text"]
    text: Annotated[str, Meta(min_length=1, max_length=150)]


class _Element(Struct):
    type: str
    text: Any = None

    def __post_init__(self) -> None:
        if self.type in ("plain_text", "mrkdwn"):
            convert({"type": self.type, "text": self.text}, _Text)
        elif self.type == "button":
            convert(self.text, _Title)


class _Section(Struct):
    text: _Text | None = None
    fields: Annotated[list[_Field], Meta(max_length=10)] = []
    accessory: _Element | None = None

    def __post_init__(self) -> None:
        if not (self.text or self.fields):
            raise ValueError("A section needs `text` or `fields`")


class _Header(Struct):
    text: _Title


class _Context(Struct):
    elements: Annotated[list[_Element], Meta(min_length=1, max_length=10)]


class _Actions(Struct):
    elements: Annotated[list[_Element], Meta(min_length=1, max_length=25)]


class _Image(Struct):
    alt_text: Annotated[str, Meta(max_length=2000)]


class _Markdown(Struct):
    text: Annotated[str, Meta(max_length=12_000)]


_RULES: dict[str, Any] = dict.fromkeys(_UNCHECKED.split(), dict)
_RULES |= {rule.__name__[1:].lower(): rule for rule in (_Section, _Header, _Context, _Actions, _Image, _Markdown)}


def check_blocks(ctx: Context, blocks: list[Object]) -> None:
    if len(blocks) > _MAX_BLOCKS:
        ctx.fail("INVALID_BLOCKS", f"no more than {_MAX_BLOCKS} items allowed [json-pointer:/blocks]")
    for index, block in enumerate(blocks):
        if problem := _problem(block):
            ctx.fail("INVALID_BLOCKS", f"{problem} [json-pointer:/blocks/{index}]")


def _problem(block: Object) -> str | None:
    if (kind := str(block.get("type"))) not in _RULES:
        return f"unsupported type: {kind:.100}"
    try:
        convert(block, _RULES[kind])
    except ValidationError as error:
        return str(error)
    return None
