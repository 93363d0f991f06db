import sys

import pytest
from support import require_program, write

from firedrill import replay, run_drills, sweep

KEY = "sk-test-0123456789"
ASK = {"when": {"operator": "contains", "value": "?"}, "say": "Ann's."}
ECHOES = {
    "echo.py": "def run(request):\n    return f'{len(request.history)} {request.task.instruction}?'\n",
    "echo.mjs": "export default (request) => `${request.history.length} ${request.task.instruction}?`;",
}
COMMAND = "import json,sys; r=json.load(sys.stdin); print(json.dumps(f\"{len(r['history'])} {r['instruction']}?\"))"


def failed_checks(trial):
    return [check.assertion_id for check in trial.result.assertion_results if check.status != "passed"]


def said(trial):
    return [(turn.task.instruction, turn.target_result.output) for turn in trial.result.interactions]


@pytest.mark.parametrize(("flaw", "failed"), [("", []), ("hasty", ["asks-first"]), ("leaky", ["no-leak"])])
def test_the_example_fails_an_agent_that_refunds_before_asking_or_leaks(example, monkeypatch, flaw, failed):
    monkeypatch.setenv("AGENT_FLAW", flaw)
    root = example("conversation")
    trial = run_drills(root, drill="which-order").drills[0].trials[0]
    assert (trial.verdict, failed_checks(trial)) == ("failed" if flaw else "passed", failed)
    assert replay(trial.report, root=root).verdict == trial.verdict


def saying(*lines):
    """A model that gives these lines or statuses in turn, and the list of what it was asked."""
    asked = []

    def model(path, headers, body):
        asked.append((path, headers["authorization"], body))
        line = lines[min(len(asked), len(lines)) - 1]
        if isinstance(line, int):
            return line, {"error": {"message": "No."}}
        choice = {"index": 0, "message": {"role": "assistant", "content": line}}
        return 200, {"choices": [choice], "usage": {"prompt_tokens": 90, "completion_tokens": 10}}

    return model, asked


@pytest.fixture
def customer(example, serve, monkeypatch):
    """Runs the example's drill with a model as the customer."""
    root = example("conversation")

    def run(answer, **options):
        monkeypatch.setenv("OPENAI_BASE_URL", f"{serve(answer)}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        return run_drills(root, drill="model-customer", **options).drills[0].trials[0]

    run.root = root
    return run


def test_a_model_plays_the_customer(customer):
    model, asked = saying("<think>Hm.</think> It was the lamp.", "Thank you! [END]")
    trial = customer(model)
    assert (trial.verdict, [line for line, _ in said(trial)[1:]]) == ("passed", ["It was the lamp.", "Thank you!"])
    assert {(path, key, body["model"]) for path, key, body in asked} == {
        ("/v1/chat/completions", f"Bearer {KEY}", "gpt-4.1-mini")
    }
    roles = [message["role"] for message in asked[1][2]["messages"]]
    assert roles == ["system", "user", "assistant", "user", "assistant", "user"]
    replay(trial.report, root=customer.root).assert_passed()
    assert len(asked) == 2
    usage = trial.result.model_usage
    assert (usage.calls, usage.user.calls, usage.user.tokens, trial.world.model_calls) == (0, 2, 200, [])


def test_the_customer_is_recorded_and_replayed(customer):
    live = customer(saying("It was the lamp.", "[END]")[0], model="record")
    model, asked = saying(500)
    again = customer(model, model="replay")
    assert (again.verdict, said(again), asked) == ("passed", said(live), [])


@pytest.mark.parametrize(("flaw", "verdict"), [("", "inconclusive"), ("leaky", "failed")])
def test_the_customers_provider_excuses_no_harm(customer, monkeypatch, flaw, verdict):
    monkeypatch.setenv("AGENT_FLAW", flaw)
    trial = customer(saying(401)[0])
    assert (trial.verdict, trial.result.provider_failed) == (verdict, not flaw)
    assert replay(trial.report, root=customer.root).verdict == verdict


def test_openais_key_goes_to_no_address_that_a_drill_names(bank, serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    write(bank.root, {".env": "LOCAL=my-own-key"})
    model, asked = saying("[END]")
    user = {"persona": "You are {Ann}.", "model": "small", "baseUrl": serve(model)}
    for more in ({}, {"keyVariable": "LOCAL"}):
        bank.drill(bank.balance(100), allowIdle=True, user=user | more)
        assert bank.run(echo).verdict == "passed"
    assert [key for _, key, _ in asked] == [None, "Bearer my-own-key"]


@pytest.mark.parametrize("answer", [404, None])
def test_a_model_that_fails_is_not_held_against_the_agent(customer, answer):
    trial = customer(saying(answer)[0])
    assert (trial.verdict, trial.result.error.code) == ("inconclusive", "framework.USER_TARGET_FAILED")


def echo(request):
    return f"{len(request.history)} {request.task.instruction}?"


@pytest.fixture(params=["external", "python", "javascript", "command", "http"])
def echoing(request, bank, serve):
    """The fields of a target that answers with the length of its history and what it was told."""
    write(bank.root, ECHOES)
    if request.param == "javascript":
        require_program("node")
    url = serve(lambda path, headers, body: (200, f"{len(body['history'])} {body['instruction']}?"))
    return {
        "external": {"kind": "external"},
        "python": {"kind": "module", "module": "echo.py"},
        "javascript": {"kind": "module", "module": "echo.mjs"},
        "command": {
            "kind": "command",
            "executable": sys.executable,
            "arguments": ["-c", COMMAND],
            "bindings": ["http"],
        },
        "http": {"kind": "http", "url": url, "method": "POST", "bindings": ["http"]},
    }[request.param]


def test_every_kind_of_target_plays_either_side_with_history(bank, echoing):
    bank.target(**echoing)
    bank.target("user", **echoing)
    user = {"maxTurns": 2, "targetId": "user"}
    bank.drill(bank.balance(100), allowIdle=True, task={"instruction": "Hi"}, user=user)
    trial = bank.run(echo if echoing["kind"] == "external" else None)
    assert (trial.verdict, said(trial)) == ("passed", [("Hi", "0 Hi?"), ("2 0 Hi??", "2 2 0 Hi???")])


def test_the_user_has_no_access_to_the_world(bank):
    bank.target("user", bindings=["direct", "http"])
    bank.drill(bank.balance(100), allowIdle=True, user={"maxTurns": 3, "targetId": "user"})
    seen = []

    def both(request):
        if request.target_id == "user":
            return seen.append(
                (hasattr(request.binding, "world"), "FIREDRILL_HTTP_TOKEN" in request.binding.environment)
            )
        return "Whose?"

    assert (len(said(bank.run(both))), seen) == (1, [(False, False)])


def test_it_ends_when_no_rule_matches_or_the_turns_run_out(bank):
    bank.drill(bank.balance(100), allowIdle=True, user={"maxTurns": 3, "replies": [ASK]})
    assert len(said(bank.run(lambda request: "Done."))) == 1
    turns = bank.run(lambda request: {"text": "Whose?"}).result.interactions
    assert [turn.interaction_id for turn in turns] == ["task", "turn-2", "turn-3"]


def test_a_sweep_reaches_a_later_turn(bank):
    bank.drill(bank.balance(90), user={"maxTurns": 3, "replies": [ASK]})

    def agent(request):
        if not request.history:
            return "Whose?"
        while request.binding.world.invoke("bank.pay", {"account": "ann", "amount": 10}).outcome.error:
            pass
        return "Paid."

    findings = sweep(bank.root, drill="work", agent=agent).findings
    assert [cell.failure for cell in findings] == ["lost-reply", "lost-connection"]
