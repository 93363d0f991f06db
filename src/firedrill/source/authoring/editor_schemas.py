"""JSON Schemas of the source files, for editors. They describe shapes; only `validate` checks references."""

from pathlib import Path

import msgspec

from firedrill.model.values import JsonObject, encode
from firedrill.source.reading.files import SHAPES
from firedrill.source.reading.shorthand import REFERENCES

FOLDER = ".firedrill/schemas"


def file_schema(kind: str) -> JsonObject:
    _, definitions = msgspec.json.schema_components([SHAPES[kind]], ref_template="#/definitions/{name}")
    for definition in definitions.values():
        definition["properties"] = {key: _without_null(field) for key, field in definition["properties"].items()}
    if fault := definitions.get("ActiveFault"):
        fault["required"].remove("packageId")
        fault["anyOf"] = [{"required": ["packageId"]}, {"required": ["operation"]}]
    for shape, name_field in REFERENCES.items():
        if shape.__name__ in definitions:
            as_text = {"type": "string", "pattern": r"^[^.]+\..+$", "description": f"packageId.{name_field}"}
            definitions[shape.__name__] = {"anyOf": [as_text, definitions[shape.__name__]]}
    root = definitions.pop(SHAPES[kind].__name__)
    root["properties"]["$schema"] = {"type": "string"}
    return {"$schema": "http://json-schema.org/draft-07/schema#", **root, "definitions": definitions}


def _without_null(field: JsonObject) -> JsonObject:
    """Remove null from an optional field's schema. Python's None stands for a field left out, which null does not."""
    if field.get("default", ...) is not None:
        return field
    options = [option for option in field["anyOf"] if option != {"type": "null"}]
    if len(options) == 1:
        return dict(options[0])
    return {"anyOf": options}


def write_schemas(folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = {kind: folder / f"{kind}.schema.json" for kind in SHAPES}
    for kind, path in paths.items():
        path.write_bytes(msgspec.json.format(encode(file_schema(kind))) + b"\n")
    return list(paths.values())
