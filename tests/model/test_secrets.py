import html
import json
from base64 import b64decode, b64encode
from urllib.parse import quote, quote_plus

from hypothesis import given, settings
from hypothesis import strategies as st

from firedrill.bindings.http.messages import Request
from firedrill.model.secrets import MASK, Secrets

SECRET = 'zq9x "é"/<a&b> zq9x'


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.text("ab é\\\"'\n/<&+%", max_size=8), st.integers(0, 150))
def test_a_secret_is_masked_however_it_is_spelt_and_among_any_number_of_others(middle, others):
    secret = f"zq9x{middle}zq9x"
    secrets = Secrets([secret, *(f"another-{number}" for number in range(others))])
    for spelt in (secret, json.dumps(secret), repr(secret), quote(secret), quote_plus(secret), html.escape(secret)):
        assert "zq9x" not in secrets.mask_text(f"saw {spelt}.")
        assert "zq9x" not in json.dumps(secrets.mask({"saw": [spelt], spelt: 1}))
        assert b"zq9x" not in secrets.mask_bytes(b"\xff" + spelt.encode())
        assert secret in secrets.found_in(spelt.encode())


def test_what_holds_no_secret_is_left_as_it_is():
    secrets, value = Secrets([SECRET]), {"note": "zq9x"}
    assert secrets.mask(value) is value
    assert secrets.mask_bytes(b"\xff\xfe\x00") == b"\xff\xfe\x00"


def test_a_secret_that_a_message_cut_short_is_masked():
    assert Secrets(["sk-0123456789abcdef"]).mask_text('found "sk-0123456789…') == f'found "{MASK}…'


def test_a_request_loses_its_secrets_and_has_its_token_swapped():
    secrets = Secrets([SECRET, "agent-token"])
    basic = "Basic " + b64encode(f"agent-token:{SECRET}".encode()).decode()
    request = Request(
        "POST", f"/{quote(SECRET)}", f"q={quote_plus(SECRET)}", {"authorization": [basic]}, json.dumps(SECRET).encode()
    )
    sent = request.masked(secrets.replacing({"agent-token": "server-token"}))
    assert (sent.path, sent.query, sent.body) == (f"/{MASK}", f"q={MASK}", f'"{MASK}"'.encode())
    assert b64decode(sent.header("authorization")[6:]).decode() == f"server-token:{MASK}"
    assert secrets.mask_text("agent-token") == MASK


def test_a_value_that_was_exempted_stays_so_when_variables_are_read_again(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "published-value")
    secrets = Secrets.of_environment({}).without(["published-value"])
    monkeypatch.setenv("LATE_TOKEN", "loaded-by-dotenv")
    assert secrets.mask_text("published-value loaded-by-dotenv") == f"published-value {MASK}"
