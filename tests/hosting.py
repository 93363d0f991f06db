"""Real servers for tests: Firedrill's, PostgreSQL and an S3 store, each on loopback and stopped afterwards."""

import json
import os
import random
import shutil
import signal
import socket
import subprocess
from base64 import b64decode
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from support import FIREDRILL, require, wait_for

from firedrill.runner.job import new_id
from firedrill.server.archives import pack_folder
from firedrill.source.compiler import compile_project
from firedrill.source.store import save_build

WEED = shutil.which("weed", path=f"{os.environ['PATH']}:/opt/seaweedfs/bin")
PASSWORD = "correct horse battery"
REFUND_PATH = "/v1/operations/shop/orders.refund"


def free_ports(count):
    """Below the ports that the system hands out, since any connection could take one of those before its server."""
    candidates = random.SystemRandom().sample(range(20_000, 32_000), 100)
    return list(islice(filter(_is_free, candidates), count))


def _is_free(port):
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


class Api:
    """Calls with one token. A reply must be 200, unless `status` says otherwise."""

    def __init__(self, server, token):
        self.server, self.token = server, token

    def __call__(self, method, path, body=None, *, status=200, key=None, **options):
        headers = {"authorization": f"Bearer {self.token}"} | ({"idempotency-key": key} if key else {})
        content = {"content": body} if isinstance(body, bytes) else {"json": body}
        reply = self.server.http.request(method, self.server.url + path, headers=headers, **content, **options)
        assert status in (None, reply.status_code), reply.text
        return reply.json() if status and "json" in reply.headers.get("content-type", "") else reply

    def publish(self, root, project="default"):
        build = compile_project(root)
        self("PUT", f"/api/projects/{project}/builds/{build.hash}", pack_folder(save_build(build)))
        return build.hash

    def start(self, build_hash, project="default", session=None, **fields):
        asked = {"buildHash": build_hash, "drillId": "drill"} | (session or {})
        session_id = self("POST", f"/api/projects/{project}/sessions", asked)["id"]
        return self("POST", f"/api/projects/{project}/runs", {"sessionId": session_id} | fields)

    def claim(self, run, **options):
        return self("POST", f"/api/runs/{run['id']}/claim", {"revision": run["revision"]}, **options)

    def complete(self, claim, result=None, **options):
        body = {"claimId": claim["claimId"], "revision": claim["run"]["revision"]}
        body["result"] = result or {"status": "completed", "output": "Done."}
        return self("POST", f"/api/runs/{claim['run']['id']}/complete", body, **options)

    def refund(self, claim, **options):
        world = Api(self.server, claim["token"])
        return world(
            "POST", claim["worldPath"] + REFUND_PATH, {"arguments": {"order_id": "o1", "amount": 10}}, **options
        )

    def sealed(self, build_hash, project="default", refunds=1, **fields):
        claim = self.claim(self.start(build_hash, project, **fields))
        for _ in range(refunds):
            self.refund(claim)
        return self.complete(claim)

    def ended(self, run):
        return wait_for(lambda: (now := self("GET", f"/api/runs/{run['id']}"))["endedAt"] and now)

    def file(self, run, name):
        return self("GET", f"/api/runs/{run['id']}/files/{name}").content

    def statement(self, run):
        return json.loads(b64decode(json.loads(self.file(run, "attestation.json"))["payload"]))

    def evidence(self, run, kind):
        entries = map(json.loads, self.file(run, "evidence.jsonl").splitlines())
        return [entry for entry in entries if entry["kind"] == kind]


class Person(Api):
    """Someone who was invited, followed the link, and made a token."""

    def __init__(self, server, project=None, role="viewer", password=PASSWORD):
        self.email = f"{new_id('person')[:16]}@example.com"
        invited = server.admin("POST", "/api/invitations", {"email": self.email, "project": project, "role": role})
        self.id = invited["userId"]
        signed_in = server.http.post(invited["link"], data={"email": self.email, "password": password})
        self.cookie = {"cookie": f"firedrill={signed_in.cookies['firedrill']}"}
        server.http.cookies.clear()
        page = server.http.get(server.url + "/tokens", headers=self.cookie).text
        self.form_token = page.split('name="_form" value="')[1].split('"')[0]
        self.server = server
        self.token = self.mint().token

    def submit(self, operation, **fields):
        form = {"_form": self.form_token} | fields
        return self.server.http.post(f"{self.server.url}/forms/{operation}", data=form, headers=self.cookie)

    def mint(self, **fields):
        shown = self.submit("create_token", name="test", **fields).text
        return Api(self.server, shown.split("<pre>")[1].split("<")[0])


class Server:
    def __init__(self, data, *flags, env=None):
        require(find_spec("sqlalchemy"), "the extra `server`")
        self.data, self.flags, self.env, self.port = data, flags, env or {}, 0
        self.http = httpx.Client(timeout=60, trust_env=False)
        self.log = data.with_suffix(".log")
        self.launch()

    def launch(self):
        command = [FIREDRILL, "server", "--data", self.data, "--port", self.port, "--json", *self.flags]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), env=os.environ | self.env, stdout=subprocess.PIPE, stderr=log
            )
        return self

    def ready(self):
        with self.process.stdout as stdout:
            self.announced = json.loads(stdout.readline() or self.log.read_text())
        self.url = self.announced["url"]
        self.port = int(self.url.rpartition(":")[2])
        if "token" in self.announced:
            self.admin = Api(self, self.announced["token"])
        return self

    def require_sandbox(self):
        """Without one, only an admin may publish a build."""
        require(self.announced["sandboxed"], "bubblewrap and user namespaces")

    def project(self):
        return self.admin("POST", "/api/projects", {"id": new_id("p")[:14]})["id"]

    def workers(self):
        import psutil

        family = psutil.Process(self.process.pid).children(recursive=True)
        return [one for one in family if "firedrill.server.worker" in _words(one) and "bwrap" not in _words(one)[0]]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        self.process.wait()
        assert "Traceback" not in (log := self.log.read_text()), log


def _words(process):
    import psutil

    try:
        return process.cmdline()
    except psutil.Error:
        return []


@contextmanager
def postgresql():
    """Its URL. It will not run as root, so root lends it to `nobody`."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), *filter(None, [shutil.which("initdb")])]
    programs, (port,) = Path(require(found, "PostgreSQL")[-1]).resolve().parent, free_ports(1)
    user = {"user": 65534, "group": 65534} if os.geteuid() == 0 else {}
    with TemporaryDirectory(dir="/tmp") as folder:
        if user:
            os.chown(folder, 65534, 65534)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": folder, **user}
        subprocess.run(
            [programs / "initdb", "-N", "-A", "trust", "-U", "test", "-E", "UTF8", "db"], check=True, **quiet
        )
        options = ["-D", "db", "-h", "127.0.0.1", "-p", str(port), "-k", folder]
        with subprocess.Popen([programs / "postgres", *options], **quiet) as process:
            try:
                probe = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
                wait_for(lambda: subprocess.run(probe).returncode == 0)
                yield f"postgresql://test@127.0.0.1:{port}/postgres"
            finally:
                process.send_signal(signal.SIGQUIT)


@contextmanager
def s3(folder):
    """The variables that lead to it. With keys given, no client looks for a cloud's metadata service."""
    parts = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(parts, free_ports(len(parts)), strict=True))
    keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test-secret"}
    command = [WEED, "server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += ["-master.volumeSizeLimitMB=16", "-master.peers=none", "-volume.max=0", "-s3.port.iceberg=0"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=keys, stderr=log) as process,
    ):
        try:
            endpoint = f"http://127.0.0.1:{ports['s3.port']}"
            wait_for(lambda: "Volumes" in _reply("GET", f"http://127.0.0.1:{ports['master.port']}/dir/status"))
            wait_for(lambda: "hello" in _reply("PUT", f"http://127.0.0.1:{ports['filer.port']}/buckets/evidence/hello"))
            wait_for(lambda: "AccessDenied" in _reply("GET", f"{endpoint}/evidence"))
            yield keys | {"AWS_ENDPOINT": endpoint, "AWS_ALLOW_HTTP": "true", "AWS_REGION": "us-east-1"}
        finally:
            process.kill()


def _reply(method, url):
    try:
        return httpx.request(method, url, content=b".", trust_env=False, verify=False).text
    except httpx.TransportError:
        return ""
