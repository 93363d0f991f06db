"""Cases and CSV files, as the compiler reads them."""

import csv
import io
import json
from textwrap import dedent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from projects import ORDERS, REFUNDS, equals, project
from support import cli

from firedrill.model.errors import SourceError
from firedrill.source.compiler import compile_project
from firedrill.source.syntax.csv_text import CsvTable

AMOUNT = {"kind": "state.count", **REFUNDS, "where": {"amount": "{cents}"}, "comparison": equals(1)}
TASK = {"instruction": "Refund {cents} of {order}."}
COLUMNS = {"cents": "integer", "rush": "boolean", "rate": "number", "due": "date"}
CLEAN = "order,cents,rush,rate,due\n007,1500,true,1.5,2026-03-04\no2,20,false,1234.25,2026-03-31\n"
FIELDS = [
    {"order": "007", "cents": 1500, "rush": True, "rate": 1.5, "due": "2026-03-04"},
    {"order": "o2", "cents": 20, "rush": False, "rate": 1234.25, "due": "2026-03-31"},
]


def built(root, cases, files=None, **fields):
    files = {f"firedrill/{name}": text for name, text in (files or {}).items()}
    return compile_project(project(root, AMOUNT, cases=cases, files=files, **{"task": TASK} | fields))


def from_csv(root, text):
    return built(root, {"file": "cases.csv", "columns": COLUMNS}, {"cases.csv": text})


def mistakes(compile):
    with pytest.raises(SourceError) as caught:
        compile()
    return [f"{each.span.path}:{each.span.start.line} {each.message}" for each in caught.value.diagnostics]


def test_a_list_and_each_kind_of_file_give_the_same_build(tmp_path):
    build = built(tmp_path / "list", FIELDS)
    lines = "\n".join(map(json.dumps, FIELDS))
    assert built(tmp_path / "json", "c.json", {"c.json": json.dumps(FIELDS)}).hash == build.hash
    assert built(tmp_path / "lines", "c.jsonl", {"c.jsonl": lines}).hash == build.hash
    assert from_csv(tmp_path / "csv", CLEAN).hash == build.hash
    assert list(build.drills) == ["drill.1", "drill.2"]
    first = build.drills["drill.1"]
    assert first.task.instruction == "Refund 1500 of 007."
    assert first.task.input == FIELDS[0]
    assert first.assertions[0].where == {"amount": 1500}


def test_ids_name_the_cases_and_only_names_in_single_braces_are_filled(tmp_path):
    task = {"instruction": '{order} {{order}} {"a": 1} x{2,3}', "input": "mine"}
    build = built(tmp_path, [{"id": "Café 12", "order": "{cents}", "cents": 1}], task=task)
    assert build.drills["drill.cafe-12"].task == {"instruction": '{cents} {order} {"a": 1} x{2,3}', "input": "mine"}


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ([], "a drill needs 1 to 100,000 cases, and there are 0"),
        ([{"order": "o1", "cent": 1}], 'the cases have no field "cents"'),
        ([{"order": "o1", "cents": 1}, {"order": "o1"}], 'this case has no "cents"'),
        ([FIELDS[0] | {"id": "A b"}, FIELDS[1] | {"id": "a-b"}], 'the case "a-b" is repeated'),
        ("missing.csv", 'there is no "firedrill/missing.csv"'),
    ],
)
def test_a_mistake_in_the_cases_is_reported_once(tmp_path, cases, message):
    (found,) = mistakes(lambda: built(tmp_path, cases))
    assert message in found


def test_text_that_could_never_match_is_refused_once_for_all_cases(tmp_path):
    never = AMOUNT | {"comparison": equals(0)}
    root = project(tmp_path, never, cases="c.csv", files={"firedrill/c.csv": CLEAN})
    (found,) = mistakes(lambda: compile_project(root))
    assert found.endswith('does not allow "1500" here, so nothing will match (in the case 1)')


def test_a_field_without_quotes_in_yaml_is_refused(tmp_path):
    text = """
    schemaVersion: 1
    id: other
    targetId: agent
    actorId: clerk
    cases: [{n: 1}]
    task: {instruction: Go.}
    assertions:
      - {id: a, kind: state.count, packageId: shop, namespace: refunds, comparison: {operator: not_equals, value: {n}}}
    """
    root = project(tmp_path, files={"firedrill/other.drill.yaml": dedent(text)})
    assert mistakes(lambda: compile_project(root)) == ["firedrill/other.drill.yaml:9 YAML reads {n} as a mapping"]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "Refunds,,,,\n,,,,\n" + CLEAN.replace("\n", ",\n\n,,,,\n"),
        "sep=;\nRefunds, March\nOrder;Cents;Rush;Rate;Due\n"
        "007;1.500;TRUE;1,5;04.03.2026\no2;020;FALSE;1.234,25;31.03.2026",
        'order,cents,rush,rate,due\n="007","1,500",Yes,1.50,3/4/2026\no2,20.0,No,"1,234.25",3/31/2026 0:00',
    ],
)
def test_a_csv_as_a_spreadsheet_saves_it_reads_like_a_clean_one(tmp_path, text):
    assert [drill.task.input for drill in from_csv(tmp_path, text).drills.values()] == FIELDS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("order,cents,due\no1,1,01/02/2026\n", ':2 due is "01/02/2026", which may mean 2026-02-01 or 2026-01-02'),
        ("order;cents;rate\no1;1;1.234\n", ':2 rate is "1.234", which may mean 1.234 or 1234'),
        ('order,cents\n\no1,"1,500"\n', ':3 cents is "1,500", which may mean 1500 or 1.500'),
        ("order,cents\no1,1.2E+15\n", ':2 cents is "1.2E+15", which may have lost digits'),
        ("order,cents\no1,$15\n", ':2 cents is "$15", which is not a number'),
        ("order,cents\no1,1,5\n", ":2 this row has 3 cells, and the header names 2 columns"),
        ("order,cents\no1,1\nTotal\n", ":3 this row has 1 cell, and the header names 2 columns"),
        ('order,cents\n"o1,1\no2,2\n', ":2 this row is not CSV: unexpected end of data"),
        ("order,cents,due\no1,1,\nTotal,1,\n", ":3 this last row looks like a total"),
        ("order,cents\n#REF!,1\n", ':2 order is "#REF!", which is the error of a formula'),
        ("order,cents,Cents\no1,1,2\n", ':1 the column "cents" is repeated'),
        ("o1,1\norder,cents\no2,2\n", ":1 this row is above the header, and too full to be a title"),
    ],
)
def test_a_csv_that_is_wrong_or_ambiguous_names_the_line_and_the_cause(tmp_path, text, message):
    assert mistakes(lambda: from_csv(tmp_path, text)) == [f"firedrill/cases.csv{message}"]


cells = st.text('ab ,;\t|"\né1', max_size=6).map(lambda text: f"x{text}x")


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_any_cells_come_back_under_any_delimiter(rows, delimiter):
    written = io.StringIO()
    csv.writer(written, delimiter=delimiter, lineterminator="\n").writerows([["Title"], ["one", "two"], *rows])
    table = CsvTable(written.getvalue(), ["one"])
    assert list(zip(table.column("one"), table.column("two"), strict=True)) == rows


def test_data_takes_the_types_and_defaults_of_its_table(tmp_path):
    scenario = {"id": "more", "data": [{**ORDERS, "file": "orders.csv", "idField": "number"}]}
    files = {
        "firedrill/more.scenario.json": scenario,
        "firedrill/orders.csv": "Number;Total;Owner\n007;050;0123\n8;9;\n",
    }
    build = compile_project(project(tmp_path, files=files))
    rows = build.baseline(build.start(scenario_id="more")).tables["shop", "orders"]
    assert rows["007"] == {"total": 50, "owner": "0123", "refunded": 0, "extra": None}
    assert rows["8"]["owner"] == "ann"


def test_plan_and_format_take_a_drill_with_cases(tmp_path):
    built(tmp_path, [FIELDS[0] | {"n": 2}, FIELDS[1] | {"n": 3}], trials={"count": "{n}"})
    assert "\ndrill\n  Cases      1, 2\n" in cli(tmp_path, "plan").stdout
    assert cli(tmp_path, "format").returncode == 0
