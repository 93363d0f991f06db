"""Text in, values out: nothing is misread, and each refusal has a place and a cause."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from firedrill.model.values import canonical, encode
from firedrill.source.syntax import json_text, yaml_text
from firedrill.source.syntax.errors import ParseError

DRILL = """\
schemaVersion: 1
id: extra
title: Café ☕ 𝄞
targetId: agent
actorId: clerk
task:
  instruction: |
    One.
    Two.
  input: {}
assertions:
  - {{id: same, kind: state.unchanged}}
"""
NAME = "firedrill/extra.drill.yaml"


def read(project, text):
    return project.compile({NAME: DRILL.format(text)}).drills["extra"].task.input


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (
            "[yes, no, on, off, 2024-01-02, 1:30, 1_000, 0b11, -0x1, =]",
            ["yes", "no", "on", "off", "2024-01-02", "1:30", "1_000", "0b11", "-0x1", "="],
        ),
        ("[0o10, 0x1F, 1e3, 1., .5, +1, 3.0, 0, -0]", [8, 31, 1000, 1, 0.5, 1, 3, 0, 0]),
        (
            "[True, FALSE, Null, ~, 'true', \"1\", !!str 1, !!float 2, ! 3]",
            [True, False, None, None, "true", "1", "1", 2, "3"],
        ),
        ("[9007199254740993, 18446744073709551615, -9223372036854775808]", [2**53 + 1, 2**64 - 1, -(2**63)]),
        ("{1: a, true: b, ~: c, 1.10: d}", {"": "c", "1": "a", "1.10": "d", "true": "b"}),
        ("[&x {a: 1, b: 1}, {b: 2, <<: *x}, {'<<': 1}]", [{"a": 1, "b": 1}, {"a": 1, "b": 2}, {"<<": 1}]),
        ("{<<: [{a: 1}, {a: 2, b: 2}]}", {"a": 1, "b": 2}),
        ("[http://x.test/a?b=1, 00.5]", ["http://x.test/a?b=1", 0.5]),
        ("", None),
    ],
)
def test_yaml_is_read_by_the_core_schema(project, text, value):
    assert encode(read(project, text)) == encode(value)


def test_a_file_may_ask_for_yaml_1_1(project):
    text = "%YAML 1.1\n---\n" + DRILL.format("[yes, n, 010, 1_000, 1:30, 2024-01-02]")
    assert project.compile({NAME: text}).drills["extra"].task.input == [True, False, 8, 1000, 90, "2024-01-02"]


LAUGHS = "[&a0 [ha, ha]" + "".join(f", &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12)) + "]"
DEEP_ALIAS = f"[&a {'[' * 100}{']' * 100}, {'[' * 100}*a{']' * 100}]"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("01234", "| 01234 | 01234 would lose its leading zero as a number | Put it in quotes"),
        ("{01234: x}", "| 01234 | 01234 would lose"),
        ("18446744073709551616", "| 18446744073709551616 | 18446744073709551616 is not a number that 64 bits"),
        ("9" * 5000, "is not a number that 64 bits"),
        (".nan", "| .nan |"),
        ("1e999", "| 1e999 |"),
        ("{a: 1, a: 2}", '| a | the key "a" is repeated'),
        ("{1: a, '1': b}", 'the key "1" is repeated'),
        ("!env HOME", "the tag !env means nothing"),
        ("!!set {a}", "the tag !!set means nothing"),
        ("!!int x", "is not what its tag"),
        ("*nobody", "| *nobody | *nobody names no anchor"),
        ("&loop [*loop]", "| *loop | *loop names no anchor"),
        (LAUGHS, "is used too much"),
        ("[&a 1" + ", *a" * 100 + "]", "*a is used too much"),
        ("[" * 100_000, "deeper than 128"),
        (DEEP_ALIAS, "deeper than 128"),
        ("{{name}}", "a key must be text"),
        ("{<<: 1}", "merges a mapping"),
        ("[1, 2", "| [ | this is not YAML: while parsing a flow sequence"),
        ("'open", "| ' | this is not YAML: while scanning a quoted scalar"),
        ("note: this", "put quotes around text"),
        ("\n\ta: 1", "cannot be indented with tabs"),
        ("\n    a:\xa01\n    b: 2", "this is a no-break space"),
        ("a\x07", "U+0007"),
        ("1\n---\nb: 1", "a second document"),
    ],
    ids=lambda text: text[:20],
)
def test_yaml_that_would_be_misread_is_refused(project, text, expected):
    source = DRILL.format(text) if "---" not in text else "a: " + text
    assert expected in project.mistake({NAME: source})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"a": 1, "b": {"a": 1}, "a": 2}', '| "a" | the key "a" is repeated'),
        ('{"a": 1, "\\u0061": "\\u003a"}', 'the key "a" is repeated'),
        ('{"a": 1,}', "| , | JSON allows no comma"),
        ('{"a": 1} // why', "| / | JSON allows no comments"),
        ("{“a”: 1}", "| “ | JSON does not quote with “"),
        ('{"a": NaN}', "| NaN |"),
        ('{"a": 1e999}', "| 1e999 |"),
        ('{"a": [-9223372036854775809]}', "| -9223372036854775809 |"),
        ('{"a": ' + "9" * 5000 + "}", "64 bits"),
        ('{"a": "\\ud800"}', "half of a surrogate pair"),
        ('{"a": 1', "but the file ends"),
        ("[" * 100_000, "deeper than 128"),
        ("[" * 200 + "]" * 200, "deeper than 128"),
        (" \n", "the file is empty"),
        ("[]", "the file must be a mapping, not a list"),
    ],
    ids=lambda text: text[:20],
)
def test_json_that_would_be_misread_is_refused(project, text, expected):
    assert expected in project.mistake({"firedrill/extra.drill.json": text})


def test_long_digits_and_colons_inside_json_text_are_no_mistake():
    text = '{"a": "x:123456789012345678901234\\\\u003a", "b": 18446744073709551615}'
    assert json_text.parse(text) == json.loads(text)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("id: extra", "id:\textra  ").encode(),
        lambda text: ("\n\n" + text.rstrip()).encode(),
    ],
)
def test_files_as_editors_save_them_mean_the_same(project, saved):
    assert project.compile({NAME: saved(DRILL.format(1))}).hash == project.compile({NAME: DRILL.format(1)}).hash


@pytest.mark.parametrize(("encoding", "line"), [("utf-16", 1), ("cp1252", 3)])
def test_other_encodings_are_refused_with_the_remedy(project, encoding, line):
    (mistake,) = project.mistakes({NAME: DRILL.format(1).encode(encoding, errors="ignore")})
    assert (mistake.span.path, mistake.span.start.line) == (NAME, line)
    assert "Save it as UTF-8" in mistake.suggestion


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_places_count_characters_after_accents_and_a_byte_order_mark(project, newline):
    text = "\ufeff" + DRILL.format("[é, 𝄞, 007]").replace("\n", newline)
    (mistake,) = project.mistakes({NAME: text})
    assert (mistake.span.start.line, mistake.span.start.column, mistake.source_line) == (10, 17, "  input: [é, 𝄞, 007]")


def test_an_invisible_character_in_a_name_is_spelt_out(project):
    assert '"ti\\xa0tle"' in project.mistake({NAME: DRILL.format(1).replace("title", "ti\xa0tle")})


texts = st.text(st.characters(codec="utf-8", exclude_categories=["Cc", "Zl", "Zp", "Cn", "Cf"]), max_size=8)
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats(-1e300, 1e300) | texts
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4))


def spots_agree(spot, value, text):
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    assert json.loads(text[slice(*spot.extent)]) == value
    for step, member in members:
        spots_agree(spot.children()[step], member, text)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(values, st.sampled_from([None, 2]))
def test_both_syntaxes_read_and_locate_any_json_value(value, indent):
    text = json.dumps([value], indent=indent, ensure_ascii=False)
    for syntax in (json_text, yaml_text):
        assert encode(syntax.parse(text)) == encode(canonical([value]))
        spots_agree(syntax.outline(text).children()[0], value, text)
    block = yaml.safe_dump([value], default_style='"', allow_unicode=True)
    assert encode(yaml_text.parse(block)) == encode(canonical([value]))


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"{}[]:,-?&*!|>'\"#\\\n\t 01a<", "<<: ", "&a ", "*a", "---\n", "%YAML 1.1\n", "0x_"])))
def test_any_text_gives_a_value_or_a_flaw_inside_it(pieces):
    text = "".join(pieces)
    for syntax in (json_text, yaml_text):
        try:
            syntax.parse(text)
            assert syntax.outline(text).children() is not None
        except ParseError as error:
            assert all(0 <= flaw.extent[0] <= len(text) and flaw.message for flaw in error.mistakes)


def test_yaml_joins_the_halves_of_an_escaped_emoji():
    text = json.dumps({"😀": "a 😀", "n": 1})
    assert yaml_text.parse(text) == {"😀": "a 😀", "n": 1}
    assert yaml_text.parse(r"a: '\ud83d\ude00'") == {"a": r"\ud83d\ude00"}
    assert set(yaml_text.outline(text).children()) == {"😀", "n"}
    for broken in (r'["\ud83d\ude00", "\ud83d"]', text + "\x01"):
        with pytest.raises(ParseError):
            yaml_text.parse(broken)


@pytest.mark.parametrize("syntax", [json_text, yaml_text])
def test_a_pasted_code_fence_is_named(syntax):
    with pytest.raises(ParseError) as caught:
        syntax.parse('```json\n{"id": "a"}\n```\n')
    assert [(mistake.extent, mistake.message) for mistake in caught.value.mistakes] == [
        ((0, 3), "this is a Markdown code fence")
    ]
