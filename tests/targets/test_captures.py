"""Attachments, and captures with their policies, limits and drivers."""

import asyncio
import json
import os
import subprocess
import sys
import threading
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

import manual
import pytest
from browser import chromium_path
from support import Project, require_program, write

from firedrill import FiredrillError, run_drills, validate_capture_options, verify_report

ALWAYS = dict.fromkeys(["logs", "screenshots", "video", "files"], "always")
TOOL = """
from firedrill import Context, Tool

tool = Tool("shop")

@tool.operation("refund")
def refund(ctx: Context, id: str) -> str:
    return id
"""
REFUND = {"packageId": "shop", "operationId": "refund"}


@pytest.fixture
def root(tmp_path):
    once = {
        "id": "once",
        "kind": "operation.count",
        "operation": REFUND,
        "comparison": {"operator": "equals", "value": 1},
    }
    project = Project(tmp_path / "project").start(REFUND).target(timeoutMs=60_000).drill(once, id="refund")
    return project.files({"firedrill/shop_tool.py": TOOL, "a.txt": "text", "a.png": b"png", "a.webm": b"webm"}).root


def attempt(root, work, capture=ALWAYS, *, passing=True, **options):
    def agent(request):
        work(request)
        if passing:
            request.binding.world.invoke(REFUND, {"id": "o1"})

    return run_drills(root, agent=agent, capture=capture, **options).drills[0].trials[0]


def kept(trial):
    """The files of a bundle that verifies, by name."""
    verify_report(trial.report.directory)
    return {item.attachment.name: Path(item.path).read_bytes() for item in trial.report.attachments}


def codes(trial):
    return [error.code.removeprefix("capture.") for error in trial.result.capture.errors]


def supply_everything(request):
    request.capture.log("hello")
    request.capture.file("a.txt")
    request.capture.screenshot(Path("a.png"))
    request.capture.video({"path": "a.webm", "mediaType": "video/webm"})


@pytest.mark.parametrize(
    ("policy", "passing", "keeps", "discards"),
    [
        ("always", True, 4, 0),
        ("retain-on-failure", False, 4, 0),
        ("retain-on-failure", True, 0, 1),
        ("off", False, 0, 0),
    ],
)
def test_policies_decide_what_is_kept(root, policy, passing, keeps, discards):
    trial = attempt(root, supply_everything, dict.fromkeys(ALWAYS, policy), passing=passing)
    assert len(kept(trial)) == keeps
    assert trial.result.capture.discarded == dict.fromkeys(ALWAYS, discards)


def test_without_the_option_only_attachments_are_kept_as_they_were_when_attached(root):
    def work(request):
        supply_everything(request)
        request.attach(
            root / "a.txt", name="b.txt", redaction={"status": "applied_by_caller", "note": "Names removed."}
        )
        (root / "a.txt").write_text("later")

    trial = attempt(root, work, None)
    [file] = trial.result.interactions[0].target_result.attachments
    assert "capture" not in trial.result.to_dict()
    assert kept(trial) == {"b.txt": b"text"}
    assert (file.media_type, file.hash) == ("text/plain", f"sha256:{sha256(b'text').hexdigest()}")


BAD_FILES = [
    ({"path": "gone.txt"}, "NOT_FOUND", "UNAVAILABLE"),
    ({"path": "../outside.txt"}, "PATH_OUTSIDE_REPOSITORY", "PATH_OUTSIDE_REPOSITORY"),
    ({"path": "link.txt"}, "SYMLINK_FORBIDDEN", "SYMLINK_FORBIDDEN"),
    ({"path": "up/outside.txt"}, "SYMLINK_FORBIDDEN", "SYMLINK_FORBIDDEN"),
    ({"path": "pipe.txt"}, "NOT_FILE", "INVALID_FILE"),
    ({"path": "huge.zip"}, "TOO_LARGE", "FILE_TOO_LARGE"),
    ({"path": "a.txt", "media_type": "image/svg+xml"}, "MEDIA_TYPE_UNSUPPORTED", "MEDIA_TYPE_UNSUPPORTED"),
    ({"path": "a.txt", "name": "../a.txt"}, "NAME_INVALID", "INVALID_FILE"),
    ({"path": "a.txt", "redaction": {"status": "done"}}, "REDACTION_INVALID", "INVALID_FILE"),
    ({"path": 7}, "INVALID", "INVALID_FILE"),
]


def test_a_bad_file_makes_attach_raise_and_capture_record(root):
    (root.parent / "outside.txt").write_text("private")
    (root / "link.txt").symlink_to(root / "a.txt")
    (root / "up").symlink_to(root.parent)
    os.mkfifo(root / "pipe.txt")
    with (root / "huge.zip").open("wb") as huge:
        huge.truncate(64 * 2**20 + 1)
    raised = []

    def work(request):
        for file, _, _ in BAD_FILES:
            request.capture.file(file)
            try:
                request.attach(file)
            except FiredrillError as error:
                raised.append(error.code.removeprefix("target.ATTACHMENT_"))

    trial = attempt(root, work)
    assert (trial.verdict, kept(trial)) == ("passed", {})
    assert list(zip(raised, codes(trial), strict=True)) == [row[1:] for row in BAD_FILES]
    assert "gone.txt does not exist" in Path(trial.report.files.html).read_text()


def test_a_project_may_itself_be_behind_a_link(root):
    (link := root.parent / "link").symlink_to(root)
    assert kept(attempt(link, lambda request: request.attach(link / "a.txt"))) == {"a.txt": b"text"}


def test_secrets_are_masked_in_text(root, monkeypatch):
    secret = 'sk-"very"-secret'
    monkeypatch.setenv("MODEL_API_KEY", secret)
    write(root, {"a.txt": secret, "b.json": json.dumps(secret)})

    def work(request):
        request.attach("a.txt")
        request.capture.file("b.json")
        request.capture.log(f"key {secret}")

    line = b'{"interactionId":"task","message":"key [REDACTED]"}\n'
    assert kept(attempt(root, work)) == {"a.txt": b"[REDACTED]", "b.json": b'"[REDACTED]"', "capture-logs.txt": line}


def test_a_commands_stderr_joins_the_log(root):
    arguments = ["-c", "import sys; sys.exit('é' * 20000)"]
    target = {"id": "agent", "kind": "command", "executable": sys.executable, "arguments": arguments}
    write(root, {"firedrill/agent.target.json": {"target": target | {"bindings": ["http"], "timeoutMs": 60_000}}})
    lines = kept(run_drills(root, capture=ALWAYS).drills[0].trials[0])["capture-logs.txt"].splitlines()
    assert "".join(json.loads(line)["message"] for line in lines) == "é" * 20000 + "\n"


def test_limits_hold_and_an_attachment_pushes_a_capture_out(root):
    def work(request):
        for n in range(33):
            request.capture.file("a.txt", name=f"{n}.txt")
        request.attach("a.png")
        for _ in range(9):
            request.capture.register_driver(dispose=lambda context: None)
        for _ in range(300):
            request.capture.log("x" * 16385)

    trial = attempt(root, work)
    assert set(kept(trial)) == {"a.png", *(f"{n}.txt" for n in range(31))}
    first = ["LIMIT_EXCEEDED", "LIMIT_EXCEEDED", "DRIVER_LIMIT_EXCEEDED"]
    assert codes(trial) == [*first, *["LOG_TOO_LARGE"] * 252, "ERROR_LIMIT_EXCEEDED"]


@pytest.mark.parametrize(
    ("policy", "passing", "steps"),
    [
        ("retain-on-failure", False, ["start_video", "screenshot", "stop_video", "dispose"]),
        ("retain-on-failure", True, ["start_video", "stop_video", "dispose"]),
        ("off", False, []),
    ],
)
def test_a_driver_runs_only_the_steps_that_are_needed(root, policy, passing, steps):
    ran = []
    driver = {
        step: lambda _, step=step: ran.append(step) for step in ("screenshot", "start_video", "stop_video", "dispose")
    }
    attempt(
        root, lambda request: request.capture.register_driver(driver), dict.fromkeys(ALWAYS, policy), passing=passing
    )
    assert ran == steps


def test_a_driver_that_hangs_or_raises_changes_no_verdict(root):
    release, disposed = threading.Event(), []

    def work(request):
        request.capture.register_driver(start_video=lambda _: None)
        request.capture.register_driver(
            start_video=lambda _: release.wait(),
            screenshot=lambda _: release.wait(),
            stop_video=lambda _: sys.exit("no recording"),
            dispose=lambda context: disposed.append(context.interaction_id),
        )

    trial = attempt(root, work, ALWAYS | {"driver_timeout_ms": 300})
    release.set()
    assert (trial.verdict, disposed) == ("passed", ["task"])
    assert codes(trial) == ["DRIVER_INVALID", "DRIVER_TIMEOUT", "DRIVER_TIMEOUT", "UNAVAILABLE"]


def test_an_async_driver_runs_on_the_agents_loop(root):
    async def agent(request):
        loop = asyncio.get_running_loop()

        async def step(context):
            assert asyncio.get_running_loop() is loop
            return {"path": "a.webm"}

        await request.capture.register_driver(start_video=step, stop_video=step)

    trial = run_drills(root, agent=agent, capture=ALWAYS).drills[0].trials[0]
    assert (codes(trial), kept(trial)) == ([], {"a.webm": b"webm"})


def test_a_hooks_driver_runs_on_the_thread_that_made_it(root):
    threads = []

    def note(_):
        threads.append(threading.get_ident())

    def started(context):
        note(context)
        context.capture.register_driver(screenshot=note, dispose=note)

    attempt(root, note, hooks={"attempt_started": started})
    assert threads == threads[:1] * 4


@pytest.mark.parametrize("options", [{"log": "always"}, {"logs": True}, {"driverTimeoutMs": 0}, "always"])
def test_bad_options_are_refused(options):
    with pytest.raises(FiredrillError) as raised:
        validate_capture_options(options)
    assert raised.value.code == "framework.INVALID_ARGUMENT"


def test_playwright_gives_a_real_screenshot_and_recording(root, monkeypatch):
    chromium, ffmpeg = chromium_path(), require_program("ffmpeg")
    # Playwright looks for ffmpeg only among its own downloads, so put the system's there.
    browsers = json.loads((files("playwright") / "driver/package/browsers.json").read_text())["browsers"]
    folder = root.parent / next(f"ffmpeg-{item['revision']}" for item in browsers if item["name"] == "ffmpeg")
    folder.mkdir()
    for name in ("ffmpeg-linux", "ffmpeg-mac"):
        (folder / name).symlink_to(ffmpeg)
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(root.parent))

    code = manual.files("reference/reports")["browsing.py"].replace("launch()", f"launch(executable_path={chromium!r})")
    exec(code, example := {})
    monkeypatch.chdir(root)

    def browse(request):
        request.capture.register_driver(browser := example["Browser"]())
        browser.page.set_content("<h1>Order o1</h1>")

    trial = attempt(root, browse, ALWAYS | {"driver_timeout_ms": 30_000})
    assert codes(trial) == []
    for name, codec in {"page.png": "png", "page.webm": "vp"}.items():
        command = [ffmpeg, "-i", "-", "-f", "null", "-"]
        decoded = subprocess.run(command, input=kept(trial)[name], capture_output=True, check=True)
        assert f"Video: {codec}" in decoded.stderr.decode()
