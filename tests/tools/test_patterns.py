"""A schema's `pattern` means what it does in JavaScript."""

import json
import random
import subprocess

from support import require_program

from firedrill.tools.schemas import Schema

ATOMS = [
    r"\d", r"\D", r"\w", r"\W", r"\s", r"\S", r"[^\W_]", r"[\s\S]", r"[\d\-a]", r"[^\S\n]", r"[^\0]", r"[\b]", "[^]",
    r"\ud83d\ude00", r"[^\ud800-\udfff]", r"\\d", r"\[", "[a[]", r"\p{L}", r"\u00e9", "a",
]  # fmt: skip
LETTERS = ["a", "é", "1", "\u0661", "_", " ", "\xa0", "\ufeff", "\x85", "\n", "\0", "\b", "😀", "-", "[", "\\d"]
ORACLE = """
const [patterns, texts] = JSON.parse(require("fs").readFileSync(0));
console.log(JSON.stringify(patterns.map((pattern) => texts.map((text) => new RegExp(pattern, "u").test(text)))));
"""


def test_patterns_match_as_in_node():
    require_program("node")
    pick = random.Random(1).choice
    patterns = [f"^{atom}$" for atom in ATOMS] + [f"^(?!x){atom}$" for atom in ATOMS]
    patterns += [f"^(?={pick(ATOMS)}){pick(ATOMS)}+{pick(ATOMS)}?$" for _ in range(60)]
    texts = LETTERS + [pick(LETTERS) + pick(LETTERS) for _ in range(40)]
    node = subprocess.run(["node", "-e", ORACLE], input=json.dumps([patterns, texts]), capture_output=True, text=True)
    wrong = [
        (pattern, text)
        for pattern, verdicts in zip(patterns, json.loads(node.stdout), strict=True)
        for accepts in [Schema({"pattern": pattern}).accepts]
        for text, verdict in zip(texts, verdicts, strict=True)
        if accepts(text) != verdict
    ]
    assert wrong == []


def test_an_error_quotes_an_ordinary_pattern_as_written():
    [issue] = Schema({"pattern": r"^\d+$"}).issues("a")
    assert r"^\d+$" in issue.message


def test_keys_are_matched_likewise():
    schema = Schema({"patternProperties": {r"^(?!_)\w+$": {}}, "additionalProperties": False})
    assert [schema.accepts({key: 1}) for key in ("a", "é")] == [True, False]


def test_a_strings_encoding_is_only_a_note():
    assert Schema({"type": "string", "contentEncoding": "base64", "contentMediaType": "application/json"}).accepts("-_")
