import json
import signal
import socket
import subprocess

import httpx
import pytest
from support import FIREDRILL, wait_for

from firedrill import FiredrillError
from firedrill.inspector.launch import start_inspector


@pytest.fixture
def client(inspector):
    with httpx.Client(base_url=f"http://127.0.0.1:{inspector.port}", follow_redirects=True, trust_env=False) as client:
        yield client


def test_nothing_is_served_without_the_token(client):
    for path in ("/", "/world/data", "/inspector.js", "/?token=wrong", "/?token=%C3%A9", "/?token="):
        answer = client.get(path)
        assert (path, answer.status_code, answer.cookies) == (path, 401, {})


def test_the_launch_link_lets_in_only_the_right_host_and_origin(inspector, client, project):
    launch = client.get(inspector.url, follow_redirects=False)
    assert "HttpOnly; SameSite=Strict" in launch.headers["set-cookie"]
    assert client.get("/drills").headers["x-frame-options"] == "DENY"
    assert client.get(inspector.url, headers={"host": "other.test"}).status_code == 403
    for headers in ({}, {"origin": "null"}, {"origin": "http://127.0.0.1:1"}):
        assert client.post("/jobs", data={"drill": "calm"}, headers=headers).status_code == 403
    assert client.get("/jobs?drill=calm").status_code == 404
    assert not (project / ".firedrill" / "reports").exists()
    assert client.post("/jobs", data={"drill": "calm"}, headers={"origin": str(client.base_url)}).status_code == 200


BAD_ADDRESSES = [
    ("/drills/clam", 404, "Did you mean"),
    ("/runs/run_0", 404, "no saved run"),
    ("/reports/..%2F..%2Ffiredrill.json", 404, "no saved run"),
    ("/world/tools/nothing", 404, "no Tool"),
    ("/world/data?page=x", 400, "whole number"),
    ("/world/data?scenario=nothing", 404, "no scenario"),
    ("/compare", 400, "two runs"),
    ("/jobs/9", 404, "no job"),
    ("/live", 404, "firedrill serve"),
]


def test_a_bad_address_gets_its_cause(inspector, client):
    client.get(inspector.url)
    for path, status, told in BAD_ADDRESSES:
        answer = client.get(path)
        assert (path, answer.status_code, told in answer.text) == (path, status, True)


def test_a_port_is_held_until_close(inspector, project):
    with pytest.raises(FiredrillError, match="Cannot listen"):
        start_inspector(project, port=inspector.port)
    assert "token" not in repr(inspector)
    inspector.close()
    inspector.close()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", inspector.port))


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_the_command_serves_until_it_is_stopped_and_cancels_what_runs(project, stop, code):
    with subprocess.Popen([FIREDRILL, "inspect", "--json"], cwd=project, stdout=subprocess.PIPE) as process:
        try:
            ready = json.loads(process.stdout.readline())
            assert (ready["status"], ready["worldId"], ready["tools"], ready["drills"]) == ("ready", "mug-shop", 1, 4)
            httpx.post(ready["url"].replace("/?", "/jobs?"), data={"drill": "waits"}, trust_env=False)
            job = ready["url"].replace("/?", "/jobs/1?")
            wait_for(lambda: "orders.get" in httpx.get(job, trust_env=False).text)
        finally:
            process.send_signal(stop)
        assert process.wait(20) == code
    (run,) = (project / ".firedrill" / "reports").glob("run_*/run.json")
    assert json.loads(run.read_text())["status"] == "cancelled"
