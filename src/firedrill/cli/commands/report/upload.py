from pathlib import Path

import click

from firedrill.cli.console import Console, with_console
from firedrill.server.client.project import RemoteProject


@click.command()
@click.argument("report", type=click.Path(path_type=Path))
@click.option("--server", metavar="URL", required=True, help="The team server.")
@with_console
def command(console: Console, report: Path, server: str) -> None:
    """Verify a local report and keep it on a server, labelled user-produced and unattested.

    REPORT is a run's folder, or its id.
    """
    project = RemoteProject(server)
    run = project.upload(console.find_report(report))
    url = f"{project.server.url}/runs/{run.id}"
    text = f"UPLOADED  {url}\n  It is labelled user-produced and unattested: the server did not run or judge it."
    console.result("uploaded", text, id=run.id, url=url, origin=run.origin, attested=run.attested)
