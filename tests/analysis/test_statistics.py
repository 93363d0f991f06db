import asyncio
import importlib.util
import random
import shutil
from itertools import count

import pytest
from support import cli, require

from firedrill import UsageError, compare_commands, compare_commands_async, run_drills
from firedrill.model.pooling import Counts, compare_variants
from firedrill.model.statistics import (
    clustered_interval,
    difference_interval,
    fisher_p,
    holm,
    pass_at_k,
    pass_hat_k,
    sign_test_p,
    wilson,
)

PAY = ("pay", {"account": "ann", "amount": 10})


def samples(seed):
    draw = random.Random(seed)
    sizes = [draw.choice([1, 2, 3, 5, 10, 37, 200, 10_000]) for _ in range(120)]
    return [(draw.choice([0, n, draw.randint(0, n), draw.randint(0, n)]), n) for n in sizes]


def test_the_formulas_agree_with_scipy_and_statsmodels():
    require(importlib.util.find_spec("statsmodels"), "statsmodels")
    from scipy.stats import fisher_exact, hypergeom
    from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

    for (a, n), (b, m) in zip(samples(1), samples(2), strict=True):
        ours, k = wilson(a, n), min(n, 1 + b % 10)
        assert (ours.lower, ours.upper) == pytest.approx(proportion_confint(a, n, method="wilson"), abs=1e-12)
        assert pass_at_k(a, n, k) == pytest.approx(hypergeom.sf(0, n, a, k), abs=1e-9)
        assert pass_hat_k(a, n, k) == pytest.approx(hypergeom.pmf(k, n, a, k), abs=1e-9)
        ours, theirs = difference_interval((a, n), (b, m)), confint_proportions_2indep(b, m, a, n, method="newcomb")
        assert (ours.lower, ours.upper) == pytest.approx(theirs, abs=1e-12)
        assert fisher_p((a, n), (b, m)) == pytest.approx(fisher_exact([[a, n - a], [b, m - b]]).pvalue, abs=1e-8)


def test_pooled_rates_and_paired_tests_agree_with_scipy_and_statsmodels():
    require(importlib.util.find_spec("statsmodels"), "statsmodels")
    from scipy.stats import binomtest
    from statsmodels.regression.linear_model import OLS
    from statsmodels.stats.contingency_tables import mcnemar
    from statsmodels.stats.multitest import multipletests
    from statsmodels.stats.proportion import proportion_confint

    for (better, pairs), (passes, cases) in zip(samples(3), samples(4), strict=True):
        ours = sign_test_p(better, pairs - better)
        assert ours == pytest.approx(binomtest(better, pairs).pvalue, abs=1e-8)
        assert ours == pytest.approx(mcnemar([[0, better], [pairs - better, 0]], exact=True).pvalue, abs=1e-8)
        ours = clustered_interval([(1, 1)] * passes + [(0, 1)] * (cases - passes))
        assert (ours.lower, ours.upper) == pytest.approx(proportion_confint(passes, cases, method="wilson"), abs=1e-9)
    p_values = [0.04, 0.001, 0.5, 0.03, 0.6]
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])
    passes = [5, 0, 4, 5, 1, 3, 5]
    outcomes = [float(trial < passed) for passed in passes for trial in range(5)]
    clusters = {"groups": [index // 5 for index in range(35)], "use_correction": False}
    fit = OLS(outcomes, [1.0] * 35).fit(cov_type="cluster", cov_kwds=clusters)
    effective = fit.params[0] * (1 - fit.params[0]) / fit.bse[0] ** 2
    ours = clustered_interval([(passed, 5) for passed in passes])
    theirs = proportion_confint(fit.params[0] * effective, effective, method="wilson")
    assert (ours.lower, ours.upper) == pytest.approx(theirs)


def test_an_outage_under_one_variant_is_no_evidence_against_it():
    first = [Counts(f"work.{case}@a", "passed", 1, 0, 1) for case in range(20)]
    second = [Counts(f"work.{case}@b", "inconclusive", 0, 0, 1) for case in range(20)]
    _, other = compare_variants(first + second)
    assert (other.inconclusive, other.comparison.text) == (20, "no case to compare")


def trials(bank, endings, drill="work", **options):
    """A trial for each letter: p passes, w pays the wrong amount, c crashes, and i stays idle."""
    numbers = count()

    def agent(request):
        ending = endings[next(numbers)]
        if ending == "c":
            raise ValueError(f"crash in {request.run_id}")
        return bank.calling(*{"p": [PAY], "w": [PAY, PAY], "i": []}[ending])(request)

    return run_drills(bank.root, agent=agent, **({"drill": drill, "trials": len(endings)} | options))


def test_three_passes_of_four(bank):
    rates = trials(bank, "pwpp").drills[0].statistics
    assert (rates.pass_rate, rates.pass_at_k["2"], rates.pass_hat_k["2"], rates.flaky) == (0.75, 1.0, 0.5, True)
    assert not trials(bank, "ww").drills[0].statistics.flaky


def test_one_pass_and_nine_crashes_is_one_of_ten_and_misses_the_minimum(bank):
    bank.drill(bank.balance(90), trials={"classification": "quality", "minPassRate": 0.5})
    drill = trials(bank, "p" + "c" * 9).drills[0]
    assert (drill.verdict, drill.statistics.pass_rate) == ("failed", 0.1)


@pytest.mark.parametrize(("endings", "verdict"), [("pppppppwwc", "passed"), ("ppppppiiii", "failed")])
def test_the_minimum_is_inclusive_and_only_passes_count(bank, endings, verdict):
    bank.drill(bank.balance(90, "greater_than_or_equal"), trials={"classification": "quality", "minPassRate": 0.7})
    assert trials(bank, endings).verdict == verdict


def test_failed_trials_are_grouped_by_cause(bank):
    with pytest.raises(AssertionError) as raised:
        trials(bank, "cwwpwc").assert_passed()
    text = str(raised.value)
    assert text.index("Same cause in 2 more trials: 3, 5") < text.index("Same cause in 1 more trial: 6")


@pytest.mark.parametrize(
    ("before", "after", "conclusion"),
    [
        ("ww", "pp", "too_few_trials"),
        ("pppw", "pwww", "too_few_trials"),
        ("wwww", "pppp", "better"),
        ("pppppp", "cccccw", "worse"),
        ("p" * 36, "p" * 36, "about_the_same"),
    ],
)
def test_two_commands_differ_only_when_the_trials_show_it(bank, before, after, conclusion):
    (drill,) = compare_commands(trials(bank, before), trials(bank, after)).drills
    assert (drill.conclusion, drill.candidate.passed, drill.candidate.trials) == (
        conclusion,
        after.count("p"),
        len(after),
    )


def test_a_command_is_named_by_age_id_or_folder(bank):
    first, second = trials(bank, "pw"), trials(bank, "pp")
    other = trials(bank, "www", report_directory="other")
    status, printed = bank.json("compare", "previous", "latest", "--fail-on-change")
    assert (status, printed["baseline"], printed["candidate"]) == (1, first.command_id, second.command_id)
    done = cli(bank.root, "compare", first.command_id, "other/index.html", "--html", "rates.html")
    assert (done.returncode, other.command_id in done.stdout) == (0, True)
    assert "work    1/2 50%    0/3 0%      -50 (-91 to +19)        too few trials to tell" in done.stdout
    assert "too few trials to tell" in (bank.root / "rates.html").read_text()
    assert cli(bank.root, "compare", "other", first.drills[0].trials[0].report.directory).returncode == 2
    assert cli(bank.root, "compare", "command_0", "latest").returncode == 2
    shutil.rmtree(first.drills[0].trials[0].report.directory)
    compared = compare_commands("previous", "latest", report_directory=bank.root / ".firedrill/reports")
    assert compared.drills[0].baseline.text == "1/2 50%"


def test_cases_are_compared_in_the_order_of_their_numbers(bank):
    bank.drill(bank.balance(90), cases=[{"n": n} for n in range(11)])
    result = trials(bank, "p" * 11, trials=1)
    assert [row.drill_id for row in compare_commands(result, result).drills] == [f"work.{n}" for n in range(1, 12)]


def test_a_command_may_be_what_run_printed(refund):
    (refund / "a.json").write_text(cli(refund, "run", "no-double-refund", "--json").stdout)
    assert compare_commands(refund / "a.json", refund / "a.json").drills[0].baseline.passed == 1
    with pytest.raises(UsageError, match="is not what"):
        compare_commands(refund / "a.json", refund / "firedrill.json")


def test_the_total_covers_shared_drills_that_weigh_the_same(bank):
    bank.drill(bank.balance(90), id="extra", trials={"count": 3})
    both = trials(bank, "pppw", None, trials=None)
    compared = asyncio.run(compare_commands_async(both, trials(bank, "pp")))
    assert [drill.conclusion for drill in compared.drills] == ["not_in_both", "too_few_trials"]
    assert (compared.total.baseline.trials, compared.total.candidate.trials) == (1, 2)
    assert compare_commands(both, trials(bank, "pppp", None, trials=2)).total is None
