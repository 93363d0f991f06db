"""This module tells a server when a command begins and ends, so that it can show the runs as one."""

from contextlib import closing, suppress

from firedrill.model.errors import FiredrillError
from firedrill.model.run import worst
from firedrill.model.text import shortened
from firedrill.reports.summary.commands import CommandSummary
from firedrill.server import messages as m
from firedrill.server.client.project import RemoteProject
from firedrill.source.build import Build


class RemoteCommand:
    """Begins and ends the server's record of one command. It holds no connection between its few requests."""

    def __init__(self, server: str, build: Build) -> None:
        self.url: str | None = None
        self._project = RemoteProject(server)
        self._build = build
        self._path = ""

    def begin(self, plan: CommandSummary) -> None:
        selection = None
        if plan.selection:
            selection = shortened(plan.selection, m.MAX_WORDS)
        asked = m.NewCommand(
            command_id=plan.command_id,
            build_hash=self._build.hash,
            drills={drill.drill_id: drill.requested for drill in plan.drills},
            checkout=plan.checkout,
            saved_build=plan.saved_build,
            selection=selection,
            shard=plan.shard,
        )
        with closing(self._project.server) as server:
            self._project.publish(self._build)
            self.url = server.post(f"{self._project.path}/commands", asked, m.BegunCommand).url
        self._path = f"{self._project.path}/commands/{plan.command_id}"

    def end(self, command: CommandSummary) -> None:
        """End it, if the server can be reached. Otherwise the server gives it up in time, and it does not pass."""
        if not self._path:
            return
        broken = command.verdict != worst(drill.verdict for drill in command.drills)
        with suppress(FiredrillError), closing(self._project.server) as server:
            server.post(f"{self._path}/end", m.CommandEnd(command.cancelled, broken), m.Done)

    def markdown(self) -> str | None:
        with suppress(FiredrillError), closing(self._project.server) as server:
            return server.get(f"{self._path}/summary", bytes).decode()
        return None
