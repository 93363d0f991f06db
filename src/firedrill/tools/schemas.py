"""JSON Schema validation: draft-07 unless a schema says otherwise, formats asserted, nothing fetched."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import jsonschema_rs

from firedrill.model.errors import Issue
from firedrill.model.values import Json, JsonObject, decode, encode, path_text, referenced
from firedrill.tools.dialect import as_draft7

MAX_ISSUES = 50
_NOT_NULL = 'is not of type "null"'
MAX_INLINED = 2000
_PATTERNS = jsonschema_rs.FancyRegexOptions(size_limit=2**28)  # the default refuses `^.{1,20000}$`


class SchemaError(ValueError):
    """The schema itself is wrong, at `path`."""

    def __init__(self, message: str, path: list[str | int]) -> None:
        super().__init__(message)
        self.path = path


def _refuse_to_fetch(uri: str) -> Any:
    raise LookupError(f"{uri} is not fetched; copy the schema in under $defs")


class Schema:
    """A compiled schema. Raises SchemaError."""

    def __init__(self, schema: JsonObject) -> None:
        self.source = schema
        self.derived: dict[Hashable, Any] = {}  # what checks work out. A global cache would keep old builds alive
        compile_: Any = jsonschema_rs.validator_for if "$schema" in schema else jsonschema_rs.Draft7Validator
        if "draft-07" in str(schema.get("$schema", "draft-07")):
            schema, formats = as_draft7(schema)
        else:
            formats = {}
        try:
            self.validator = compile_(
                schema, formats=formats, validate_formats=True, retriever=_refuse_to_fetch, pattern_options=_PATTERNS
            )
        except ValueError as error:
            raise SchemaError(getattr(error, "message", str(error)), getattr(error, "instance_path", [])) from None
        self.accepts: Callable[[Json], bool] = self.validator.is_valid

    def issues(self, value: Json) -> list[Issue]:
        found = []
        for error in islice(_telling(self.validator.iter_errors(value)), MAX_ISSUES):
            rule = error.schema_path[-1] if error.schema_path else "false"
            found.append(Issue(f"json-schema.{rule}", _short(error.message), list(error.instance_path)))
        return found


def part_of(root: JsonObject, part: Json) -> Schema:
    """Compile one part of a schema. Its references still lead into the whole."""
    dialect = {"$schema": root["$schema"]} if "$schema" in root else {}
    whole = {key: value for key, value in root.items() if key not in ("$schema", "$id")}
    referenced_root = whole if b'"$ref"' in encode(part) else {}
    text = encode({"allOf": [part], "definitions": {"whole": referenced_root}})
    try:
        return Schema(dialect | decode(re.sub(rb'("\$ref":"#)(?=[/"])', rb"\1/definitions/whole", text)))
    except SchemaError:  # it refers to something by the root's `$id`
        return Schema({})


def search(pattern: str, text: str) -> bool | None:
    """Return whether an ECMAScript pattern matches anywhere in a text. Raises SchemaError.

    Return None for a pattern that backtracks without end: this engine gives up, where `re` would hang the process.
    """
    error = next(_pattern_validator(pattern).iter_errors(text), None)
    if error is None:
        return True
    if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Pattern):
        return False
    return None


@lru_cache(maxsize=256)
def _pattern_validator(pattern: str) -> Any:
    return Schema({"pattern": pattern}).validator


def _telling(errors: Iterable[Any]) -> Iterator[Any]:
    """Replace "none of anyOf" on an optional value by what is wrong with the value, which a model can act on."""
    for error in errors:
        branches = [
            found for found in getattr(error.kind, "context", ()) if found and not found[0].message.endswith(_NOT_NULL)
        ]
        if len(branches) == 1:
            yield from _telling(branches[0])
        else:
            yield error


def _short(message: str) -> str:
    # The library quotes the whole value first, and the rule last. Cutting at a space splits no secret.
    if len(message) <= 300:
        return message
    return f"{message[:150]}… {message[-150:].partition(' ')[2]}"


def issues_text(issues: list[Issue]) -> str:
    lines = [f"{path_text(issue.path)}: {issue.message}" if issue.path else issue.message for issue in issues[:3]]
    if len(issues) > 3:
        lines.append(f"and {len(issues) - 3} more")
    return "; ".join(lines)


def inline_refs(schema: JsonObject) -> JsonObject:
    """Return the schema with its local `$ref`s written out. Definitions stay only if a recursive one needs them."""
    if b'"$ref"' not in encode(schema):
        return schema
    budget = MAX_INLINED

    def inlined(node: Json, open_refs: tuple[str, ...]) -> Json:
        nonlocal budget
        if isinstance(node, list):
            return [inlined(item, open_refs) for item in node]
        if not isinstance(node, dict):
            return node
        ref = node.get("$ref")
        target = referenced(ref, schema) if ref not in open_refs else None
        if isinstance(target, dict) and (budget := budget - 1) > 0:
            siblings = {key: value for key, value in node.items() if key != "$ref"}
            return inlined(target, (*open_refs, str(ref))) | inlined(siblings, open_refs)
        return {key: inlined(value, open_refs) for key, value in node.items()}

    definitions = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    result: JsonObject = inlined({key: value for key, value in schema.items() if key not in definitions}, ("#",))
    if b'"$ref"' not in encode(result):
        return result
    return result | definitions
