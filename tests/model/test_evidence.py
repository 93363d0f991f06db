from typing import get_args

import pytest
from recordings import Attempt

from firedrill.model import evidence as e
from firedrill.model.errors import problem
from firedrill.model.names import CallbackRef, EventRef, OperationRef
from firedrill.model.secrets import Secrets
from firedrill.reports.attempt.page import RunPage
from firedrill.reports.render import offline

SECRET = "hunter2-hunter2"
PAID = EventRef("shop", "paid")


def delivery(name, phase, **fields):
    return e.CallbackEntry(CallbackRef("shop", "paid"), name, "app", PAID, phase, f"key-{SECRET}", **fields)


def every_kind():
    attempt = Attempt()
    row = e.StateEntry("shop", "refunds", SECRET, "insert", None, {"amount": 5})
    event = e.EventEntry(PAID, "scheduled", {"note": SECRET}, "event_1", 5_000_000)
    attempt.call("shop.refund", {"note": SECRET}, row, event, e.RandomEntry("shop", 1, "7"), value=SECRET, key=SECRET)
    attempt.add(delivery("second", "queued")).add(delivery("first", "queued"))
    fault = e.FaultEntry("shop", "down", OperationRef("shop", "refund"), "before", "DOWN")
    attempt.call("shop.refund", {}, fault, error=("tool.DOWN", SECRET), tool_defect=SECRET)
    sent = e.SentRequest("POST", f"/{SECRET}", "sha256:0", 2, SECRET, {})
    attempt.add(delivery("second", "delivered", request=sent, response=e.ReceivedResponse(200, SECRET, "sha256:0", 2)))
    attempt.add(delivery("first", "failed", attempt=1, error=problem("framework.CALLBACK_FAILED", SECRET)))
    attempt.add(e.FaultControlEntry("shop", "down", True, False)).add(e.ClockEntry(0, 9, "explicit"))
    attempt.add(e.ListingEntry("support", "mcp")).add(e.RejectedEntry("http", f"GET /{SECRET}", "X", SECRET))
    return attempt.check("one-refund").recording()


def test_every_kind_is_listed_and_says_which_of_its_strings_may_hold_a_secret():
    kinds = {kind for kind in e.BaseEntry.__subclasses__() if kind.__module__.startswith("firedrill.")}
    assert kinds == set(get_args(e.Entry))
    for kind in kinds:
        assert set(kind.text_fields) <= set(kind.__struct_fields__)


def test_the_trajectory_hash_is_the_one_that_the_first_release_stored():
    recording = every_kind()
    assert e.trajectory_hash(recording.run.interactions, recording.entries) == (
        "sha256:7a13584385e1ada158caba94c95cd8674846244a69e92e1806b4dfab236af3b5"
    )


def test_no_kind_keeps_a_secret_and_each_can_be_read_back():
    masked = e.encode_entries(Secrets([SECRET, "operation", "scheduled"]).mask(list(every_kind().entries)))
    assert SECRET.encode() not in masked
    assert [entry.kind for entry in e.decode_entries(masked)] == [entry.kind for entry in every_kind().entries]


def test_an_entry_with_a_field_of_the_wrong_type_is_refused():
    with pytest.raises(ValueError, match="toUs"):
        e.decode_entries(b'{"kind": "clock", "fromUs": 0, "toUs": "soon", "reason": "explicit"}')


def test_a_new_kind_is_shown_and_hashed_with_no_code_but_its_own():
    class MailEntry(e.BaseEntry, tag="mail"):
        text_fields = ("body",)
        body: str

        def trajectory_part(self):
            return "mail", self.body

        def describe(self):
            return e.Description("mail", "<ada>", "was sent")

        def panes(self):
            return {"Body": self.body}

    recording = Attempt().add(MailEntry("Hello <b>")).recording()
    page = offline().render("run.html", page=RunPage(recording.run, recording.entries)).decode()
    assert "<b>&lt;ada&gt;</b> was sent" in page
    assert "<h4>Body</h4><pre>Hello &lt;b&gt;</pre>" in page
    assert e.trajectory_hash([], recording.entries) != e.trajectory_hash([], [])
