"""An agent that read the database's variable on import would use the user's own database, so it is not run."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from support import write

SCHEMA = "CREATE TABLE orders (id INTEGER PRIMARY KEY); INSERT INTO orders VALUES (1);"
DRILL = """
from shop import agent
from firedrill import drill

@drill("Clear the orders.", agent=agent, database="schema.sql", trials=2)
def test_clears(world):
    assert world.rows("database.orders") == []
"""
AGENT = """
import os, sqlite3, types
def read():
    return os.environ["DATABASE_URL"]
{top}
def agent(request):
    with sqlite3.connect({path}.removeprefix("sqlite:///")) as db:
        db.execute("DELETE FROM orders")
"""


def run(root, top, path):
    with closing(sqlite3.connect(root / "own.db")) as own:
        own.executescript(SCHEMA)
        write(root, {"schema.sql": SCHEMA, "test_shop.py": DRILL, "shop.py": AGENT.format(top=top, path=path)})
        write(root, {"late.py": "import os\nURL = os.environ['DATABASE_URL']"})
        environment = os.environ | {"DATABASE_URL": f"sqlite:///{root}/own.db"}
        command = [sys.executable, "-m", "pytest", "-q"]
        done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
        assert own.execute("SELECT count(*) FROM orders").fetchone() == (1,)
    return done


@pytest.mark.parametrize(
    ("top", "path"),
    [
        ("PATH = os.environ['DATABASE_URL'][10:]", "PATH"),
        ("class Config:\n    path = os.getenv('DATABASE_URL', 'sqlite:///own.db')[10:]", "Config.path"),
        ("settings = types.SimpleNamespace(url=read())", "settings.url"),
    ],
)
def test_an_early_read_is_refused(tmp_path, top, path):
    done = run(tmp_path, top, path)
    assert done.returncode == 1
    assert "shop.py read DATABASE_URL when it was imported" in done.stdout


@pytest.mark.parametrize("path", ["read()", "__import__('late').URL"])
def test_a_read_while_the_agent_runs_gets_the_attempts_database(tmp_path, path):
    done = run(tmp_path, "if __name__ == '__main__':\n    print(os.environ['DATABASE_URL'])", path)
    assert done.returncode == 0, done.stdout
