"""A model's calls as evidence, however they are made and however they end."""

import asyncio
import json
import threading
from base64 import b64encode
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

import aiohttp
import httpx
import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st
from model_agents import chat_agent, model_calls, refunding
from outside import StandIn
from projects import command_project, output, project, refunds, trial
from providers import FORMATS, Provider, Refuse, Say
from support import require_program

from firedrill.edge.models import formats
from firedrill.edge.models.responses import ResponseReader, answer_of, response_of
from firedrill.edge.upstream import StreamedResponse

HELLO = {"model": "m", "messages": [{"role": "user", "content": "Hello."}]}


@pytest.fixture
def idle(tmp_path, monkeypatch):
    monkeypatch.setattr("firedrill.targets.left_running.GRACE_S", 0)  # else it waits for the stand-in's own threads
    return project(tmp_path, refunds(0), allowIdle=True)


def test_a_conversation_is_stored_once_in_order_and_outside_the_trajectory(tmp_path):
    root = project(tmp_path)
    with Provider(refunding) as provider:
        ended = trial(root, chat_agent(provider.url, stream=True))
        provider.answer = lambda asked: refunding(asked) if asked.results else Say("Hm.", refunding(asked).calls)
        other = trial(root, chat_agent(provider.url))
    assert [entry.kind for entry in ended.evidence if entry.kind in ("model", "operation")] == [
        *("model", "operation", "model")
    ]
    first, second = model_calls(ended)
    assert [message.role for message in first.messages + second.messages] == ["system", "user", "tool"]
    assert (second.repeated_messages, second.messages[0].answers) == (3, first.reply.tool_requests[0].id)
    assert ended.result.trajectory_hash == other.result.trajectory_hash


def test_every_http_client_is_read_on_loopback_with_no_variable_set(idle):
    async def with_aiohttp(url):
        async with aiohttp.ClientSession() as session, session.post(url, json=HELLO) as reply:
            await reply.read()

    clients = [
        lambda url: httpx.post(url, verify=False, json=HELLO),
        lambda url: requests.post(url, json=HELLO),
        lambda url: urlopen(url, json.dumps(HELLO).encode()).read(),
        lambda url: asyncio.run(with_aiohttp(url)),
    ]
    with Provider() as provider:
        for client in clients:
            ended = trial(idle, lambda _, client=client: client(f"{provider.url}/v1/chat/completions") and None)
            assert [call.reply.text for call in model_calls(ended)] == ["Done."]


def test_a_connection_that_was_opened_before_the_attempt_does_not_hide_a_call(idle):
    async def with_async_httpx(request):
        async with httpx.AsyncClient(verify=False, base_url=provider.url) as client:
            await client.get("/health")
            await client.post("/v1/chat/completions", json=HELLO)

    with Provider() as provider, httpx.Client(verify=False) as first, requests.Session() as second:
        for client in (first, second):
            client.get(f"{provider.url}/v1/models")
            url = f"{provider.url}/v1/chat/completions"
            ended = trial(idle, lambda _, client=client, url=url: client.post(url, json=HELLO).text)
            assert len(model_calls(ended)) == 1
        assert len(model_calls(trial(idle, with_async_httpx))) == 1


def test_node_is_read_too(tmp_path):
    require_program("node")
    code = """
const body = JSON.stringify({model: "m", messages: []});
fetch("FIRST/v1/chat/completions", {method: "POST", body}).then((reply) => reply.text()).then(() =>
  require("http").request("SECOND/v1/messages", {method: "POST"}, (reply) => reply.resume()).end(body));
"""
    with Provider() as first, Provider() as second:
        words = ["-e", code.replace("FIRST", first.url).replace("SECOND", second.url)]
        root = command_project(tmp_path, "", refunds(0), target={"executable": "node", "arguments": words})
        assert [call.format for call in model_calls(trial(root, None))] == ["openai-chat", "anthropic"]


def test_another_service_with_a_models_path_is_no_model(idle):
    with StandIn().running() as service:
        url = f"http://127.0.0.1:{service.server_port}/v1/messages"
        ended = trial(idle, lambda _: httpx.post(url, json={"to": "ann"}).json(), model="replay")
    assert (ended.verdict, output(ended), model_calls(ended)) == ("passed", {"from": "the stand-in"}, [])
    assert "framework.NO_MODEL_CALLS" in [note.code for note in ended.result.leftovers]


def test_a_client_of_a_local_model_still_works_outside_its_attempt(idle):
    with Provider() as provider, httpx.Client(verify=False, base_url=provider.url) as client:

        def ask(*_, **__):
            return client.post("/v1/chat/completions", json=HELLO).raise_for_status().status_code

        ended = trial(idle, ask, hooks={"after_trial": ask})
        assert (ended.verdict, len(model_calls(ended)), ask(), len(provider.asked)) == ("passed", 1, 200, 3)


def test_keys_secrets_and_pictures_are_not_stored_and_other_formats_are_counted(idle, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "a-password-of-the-shop")
    picture = b64encode(bytes(range(256)) * 40).decode()
    content = [
        {"type": "text", "text": "Use a-password-of-the-shop and sk-in-the-header."},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{picture}"}},
    ]

    def agent(request):
        with httpx.Client(
            verify=False, base_url=provider.url, headers={"authorization": "Bearer sk-in-the-header"}
        ) as client:
            client.post("/v1/embeddings?key=a-key-in-the-query", json={"model": "e", "input": "Hello."})
            body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": content}]}
            client.post("/v1/chat/completions", json=body)

    with Provider(lambda _: Say("I used a-password-of-the-shop.")) as provider:
        ended = trial(idle, agent, model="record")
    other, call = model_calls(ended)
    assert (other.format, other.model, other.status, other.reply) == ("other", "e", 200, None)
    assert [(media.media_type, media.bytes) for media in call.messages[0].media] == [("image/png", 10240)]
    assert call.reply.text == "I used [REDACTED]."
    assert provider.asked[0].headers["authorization"] == "Bearer sk-in-the-header"
    stored = b"".join(path.read_bytes() for path in Path(idle).rglob("*") if path.is_file())
    hidden = ["a-password-of-the-shop", "sk-in-the-header", "a-key-in-the-query", picture[:300]]
    assert [text for text in hidden if text.encode() in stored] == []


def test_a_stream_is_passed_on_as_it_arrives_and_may_be_left_early(idle):
    got_first, is_done = threading.Event(), threading.Event()

    def agent(request):
        with httpx.stream("POST", f"{provider.url}/v1/chat/completions", json=HELLO | {"stream": True}) as reply:
            for line in reply.iter_lines():
                got_first.set()
                if "Hell" in line:
                    return

    with Provider(
        lambda _: Say("Hello there", between_events=lambda n: (got_first, is_done)[n > 1].wait(60))
    ) as provider:
        ended = trial(idle, agent)
        is_done.set()
    assert [call.reply.text for call in model_calls(ended)] == ["Hell"]


def test_real_trouble_is_told_apart(idle):
    def cut(number):
        raise ConnectionError

    waiting = threading.Event()
    answers = [Refuse(429), Refuse(401), Refuse(529), Refuse(400, "prompt is too long"), Refuse(400)]
    answers += [Say("Hello", between_events=cut), None, Say("In time.")]

    def agent(request):
        for number in range(len(answers)):
            with suppress(httpx.TransportError):
                timeout = httpx.Timeout(60, read=0.2 if number == 6 else 60)
                body = HELLO | {"stream": True, "seed": number}
                httpx.post(f"{provider.url}/v1/chat/completions", verify=False, json=body, timeout=timeout)
        with suppress(httpx.TransportError):
            httpx.post(f"{stopped.url}/v1/chat/completions", verify=False, json=HELLO)

    with Provider(lambda asked: answers[asked.body["seed"]] or (waiting.wait(60) and Say())) as provider:
        with Provider() as stopped:
            pass
        ended = trial(idle, agent)
        waiting.set()
    errors = [
        "rate_limit",
        "bad_key",
        "outage",
        "context_too_long",
        "bad_request",
        "cut_off",
        "timeout",
        None,
        "outage",
    ]
    assert ([call.error for call in model_calls(ended)], ended.verdict) == (errors, "inconclusive")


def test_a_client_that_reads_only_the_status_has_not_timed_out(idle):
    def agent(request):
        with httpx.stream("POST", f"{provider.url}/v1/chat/completions", verify=False, json=HELLO) as reply:
            return reply.status_code

    with Provider(lambda _: Refuse(429, pause_s=0.05)) as provider:
        assert [call.error for call in model_calls(trial(idle, agent))] == ["rate_limit"]


def test_bodies_of_no_known_shape_are_passed_on_and_kept_as_text(idle):
    odd = [[1, {"role": 5, "content": [7]}, {"content": [{"text": 3}]}], "text", None]

    def agent(request):
        paths = ["/v1/chat/completions", "/v1/messages", "/v1/responses", "/m:generateContent", "/model/m/converse"]
        bodies = [dict.fromkeys(["messages", "input", "contents", "system"], value) for value in odd]
        with httpx.Client(verify=False, base_url=f"http://127.0.0.1:{service.server_port}") as client:
            return {client.post(path, json=body).text for path in paths for body in bodies}.pop()

    with StandIn().running() as service:
        ended = trial(idle, agent)
    assert (ended.verdict, len(model_calls(ended))) == ("passed", 15)
    assert model_calls(ended)[0].reply.text == '{"from":"the stand-in"}' == output(ended).replace(": ", ":")


texts = st.text(st.characters(exclude_categories=["Cs"]), max_size=12)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    texts, texts, st.lists(st.tuples(st.just("send"), st.fixed_dictionaries({"text": texts})), max_size=3), st.data()
)
def test_a_stream_reads_as_its_whole_reply_does_however_it_is_cut_up(text, reasoning, calls, data):
    def read(format, response):
        reader = ResponseReader(format, response)
        for chunk in response.body:
            reader.feed(chunk)
        return reader.reply()

    for format, write in zip(formats.FORMATS, FORMATS.values(), strict=True):
        whole, events = write(Say(text, calls, reasoning), "m")
        stream, size = b"".join(events), data.draw(st.integers(1, 500))
        kind = "application/vnd.amazon.eventstream" if format.name == "bedrock-converse" else "text/event-stream"
        chunks = (stream[at : at + size] for at in range(0, len(stream), size))
        reply = read(format, StreamedResponse(200, [("Content-Type", kind)], chunks))
        answer = format.answer(whole)
        assert answer_of(format, reply) == answer == answer_of(format, read(format, response_of(reply)))
        assert len(list(response_of(reply).body)) == len(events)
        assert (answer.message.text, answer.message.reasoning) == (text, reasoning)
        assert [(request.name, request.arguments) for request in answer.message.tool_requests] == calls
