import json

import pytest

from firedrill import audit

CHECK = "id: always\nkind: operation.count\noperation: bank.close_bank\ncomparison: {operator: equals, value: 0}"
HEAD = "id: work\ntargetId: agent\nactorId: clerk\ntask: {instruction: Pay.}\nschemaVersion: 1\nassertions:"


@pytest.mark.parametrize(("dash", "indent"), [("- ", 2), ("  - ", 4), ("    - ", 6), ("   - # one\n     ", 5)])
def test_a_suggested_check_pastes_into_the_drills_own_indentation(bank, dash, indent):
    (bank.root / "firedrill/work.drill.json").unlink()
    path = bank.root / "firedrill/work.drill.yaml"
    path.write_text(f"{HEAD}\n{dash}" + CHECK.replace("\n", "\n" + " " * indent) + "\n")
    assert bank.run(bank.calling(("pay", {"account": "ann", "amount": 10}))).verdict == "passed"
    found = audit(bank.root).drills[0]
    assert found.to_paste.startswith(dash.partition("-")[0] + "- id: ")
    path.write_text(path.read_text() + found.to_paste + "\n")
    audit(bank.root).assert_passed()


@pytest.mark.parametrize(("name", "indent"), [("json", "\t"), ("json", " " * 4), ("yaml", " " * 3)])
def test_a_list_in_brackets_gets_its_suggestions_as_json(bank, name, indent):
    old = bank.root / "firedrill/work.drill.json"
    drill = json.loads(old.read_text())
    old.unlink()
    old.with_suffix(f".{name}").write_text(json.dumps(drill, indent=indent))
    assert bank.run(bank.calling(("pay", {"account": "ann", "amount": 10}))).verdict == "passed"
    pasted = audit(bank.root).drills[0].to_paste
    assert all(line.startswith(indent * 2 + "{") for line in pasted.splitlines())
    assert json.loads(f"[{pasted}]")
