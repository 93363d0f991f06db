"""Whatever a document says, the Tool is valid, and the document's text is only text in it."""

import ast
from itertools import count

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from importing.imported import assert_lints, empty_project

from firedrill.importing.code.layout import docstring, lines, literal
from firedrill.importing.openapi import service_of
from firedrill.importing.writing import write_tool
from firedrill.source.compiler import compile_project

AWKWARD = ['"""\nraise SystemExit\n"""', "{tool}", "\\", '\\"', "a\rb", "\u202e", "\0", "名前", "", " ", "a b", "9"]
AWKWARD += ["id", "ctx", "args", "row", "tool", "found", "class", "from", "list", "str", "None", "Any", "__x", "limit"]
TEXT = st.sampled_from(AWKWARD) | st.text(max_size=12)
VALUES = st.none() | st.booleans() | st.integers(-3, 3) | st.just(1.5) | TEXT | st.just([]) | st.just({})
KINDS = st.sampled_from(["string", "integer", "number", "boolean", "null", "array", "object", "file"])
REF = {"$ref": "#/components/schemas/Thing"}
KEYWORDS = {"type": KINDS | st.lists(KINDS, max_size=3), "enum": st.lists(VALUES, max_size=3)}
KEYWORDS |= dict.fromkeys(["description", "default", "nullable", "minimum", "maxLength", "readOnly"], VALUES)


def composed(inner):
    several = st.lists(inner, max_size=3)
    fields = st.dictionaries(TEXT, inner, max_size=3).map(lambda own: {"properties": own, "required": list(own)[:1]})
    keys = {"items": inner, "additionalProperties": inner, "allOf": several, "oneOf": several}
    return st.one_of(fields, *(st.fixed_dictionaries({key: value}) for key, value in keys.items()))


SCHEMAS = st.recursive(
    st.fixed_dictionaries({}, optional=KEYWORDS) | st.just(REF) | st.booleans(), composed, max_leaves=6
)
QUICK = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))


def document(text, key, fields):
    def carrying(schema):
        return {"content": {"application/json": {"schema": schema}}}

    def operation(result=REF, **more):
        return {"operationId": text, "summary": text, "responses": {"200": carrying(result)}} | more

    query = [{"name": name, "in": "query", "schema": schema} for name, schema in fields.items()]
    write = operation(requestBody=carrying(REF))
    paths = {
        "/things": {"get": operation({"items": REF}, parameters=query), "post": write},
        "/things/{id}": {"get": operation(), "put": write, "patch": write, "delete": operation({"properties": fields})},
        f"/things/{{{key}}}/{text}": {"get": operation({"items": REF}), "post": write},
        f"/things/{{{key}}}/{text}/{{id}}": {"get": operation(), "delete": operation()},
    }
    thing = {"properties": fields | {"id": {"type": "string"}}, "required": list(fields)[:2]}
    return {"openapi": "3.1.0", "info": {"title": text}, "paths": paths, "components": {"schemas": {"Thing": thing}}}


def test_any_document_gives_a_tool_that_validates_and_lints(tmp_path):
    numbers = count()

    @settings(QUICK, max_examples=60)
    @given(TEXT, TEXT, st.dictionaries(TEXT, SCHEMAS, max_size=4))
    @example(AWKWARD[0], AWKWARD[0], {text: {"enum": AWKWARD, "description": text} for text in AWKWARD})
    def check(text, key, fields):
        root = empty_project(tmp_path / str(next(numbers)))
        result = write_tool(root, service_of(document(text, key, fields)), "it")
        assert len(compile_project(root).tools["it"].operations) == len(result.operations)

    check()
    assert_lints(tmp_path)


@settings(QUICK, max_examples=200)
@given(st.lists(TEXT | st.sampled_from(['"', " ", "word " * 9]), max_size=20).map("".join))
def test_text_comes_back_from_the_code_as_it_went_in(text):
    assert ast.literal_eval("\n".join(lines(literal({"key": [text]})))) == {"key": [text]}
    assert ast.literal_eval("\n".join(docstring(text, 0)) or '""').split() == text.split()
