"""A misspelt field of a Python drill's case never reads as a default."""

import pytest
from support import write

from firedrill import SourceError, run_drills

DRILL = """\
from dataclasses import dataclass

from firedrill import drill

@dataclass
class Case:
    cents: int = 15

def agent(request):
    request.binding.world.invoke("stripe.refunds.create", {"charge": "ch_1041", "amount": 15})

@drill("Refund.", agent=agent, tools=["stripe"], cases="cases.csv")
def test_refund(world, case: Case):
    assert world.rows("stripe.refunds", charge="ch_1041")[0].amount == case.cents
"""


def run(root, cases, drill=DRILL):
    write(root, {"pyproject.toml": "", f"test_{root.name}.py": drill, "cases.csv": cases})
    return run_drills(root=root, drill=str(root / f"test_{root.name}.py"))


def test_a_misspelt_column_is_refused(tmp_path):
    with pytest.raises(SourceError, match=r'(?s)cases.csv:2.*no field "cnets".*Did you mean "cents"'):
        run(tmp_path, "id,cnets\na,99\n")


@pytest.mark.parametrize("cases", ["id,notes\na,any\n", "cents,cents_paid\n,99\n15,99\n"])
def test_other_columns_are_no_mistake(tmp_path, cases):
    assert run(tmp_path, cases).verdict == "passed"


def test_a_case_without_an_annotation_suggests_its_fields(tmp_path):
    result = run(tmp_path, "id,cnets\na,99\n", DRILL.replace(": Case", ""))
    assert result.verdict == "inconclusive"
    assert 'Did you mean "cnets"?' in result.drills[0].trials[0].result.assertion_results[-1].message
