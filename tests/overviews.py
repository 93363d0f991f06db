"""Commands whose trials end as a test says, and what an overview page shows of them."""

import os
import subprocess
import time

from projects import REFUND, call, drill, project

from firedrill import AbortSignal, run_drills

_READ_DRILLS = """() => Object.fromEntries([...document.querySelectorAll("section .drills > li")].map((row) => {
    const texts = (selector) => [...row.querySelectorAll(selector)].map((node) => node.textContent.trim());
    return [row.querySelector("b").textContent, {
        verdict: row.querySelector(".mark").title,
        rate: texts(".rate")[0],
        tags: texts(".what > .tag"),
        causes: texts(".causes li"),
        trend: [...row.querySelectorAll(".past a")].map((mark) => mark.title.split(", ").slice(0, 2).join(" ")),
    }];
}))"""


def shop_with(root, *names, **fields):
    """A project in which each of these drills wants one refund."""
    others = {f"firedrill/{name}.drill.json": drill(id=name, **fields) for name in names[1:]}
    return project(root, id=names[0], files=others, target={"bindings": ["direct"]}, **fields)


def play(root, endings, **options):
    """Run a command. `endings` gives each drill a letter for each attempt, and any further attempt passes.

    A digit refunds that many times, a, b and c crash with HTTP 401, 429 and 500, and x cancels the command.
    """
    signal, left, current = AbortSignal(), {name: list(letters) for name, letters in endings.items()}, []

    def agent(request):
        letters = left.get(current[-1])
        letter = letters.pop(0) if letters else "1"
        if letter == "x":
            signal.abort("Enough.")
            while not request.signal.aborted:
                time.sleep(0.005)
        elif letter in "abc":
            raise RuntimeError(f"HTTP { {'a': 401, 'b': 429, 'c': 500}[letter] } for req_a1{os.urandom(10).hex()}")
        else:
            for _ in range(int(letter)):
                call(request, "orders.refund", REFUND)

    hooks = {"before_drill": lambda told: current.append(told.drill_id)}
    return run_drills(root, agent=agent, hooks=hooks, signal=signal, **options)


def drills_on(page):
    return page.evaluate(_READ_DRILLS)


def open_index(page, root):
    page.goto((root / ".firedrill/reports/index.html").as_uri())
    return drills_on(page)


def git(root, *words):
    command = ["git", "-c", "user.name=Ada", "-c", "user.email=ada@example.com", *words]
    return subprocess.run(command, cwd=root, check=True, capture_output=True, text=True).stdout.strip()


def commit(root, branch=None):
    if not (root / ".git").exists():
        git(root, "init", "-b", "main")
    if branch:
        git(root, "checkout", "-B", branch)
    git(root, "commit", "--allow-empty", "-m", os.urandom(4).hex())
    return git(root, "rev-parse", "HEAD")
