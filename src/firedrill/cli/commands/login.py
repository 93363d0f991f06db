import socket
import sys
from base64 import b64encode

import click

from firedrill.cli.console import Console, with_console
from firedrill.model.record import Record
from firedrill.server.client.connection import ServerClient, credentials_file, save_token, server_url
from firedrill.server.messages import IssuedToken, NewToken


class _Me(Record):
    email: str


@click.command()
@click.argument("url")
@click.option("--email", help="Default: ask.")
@click.option("--with-token", is_flag=True, help="Read a token from stdin, instead of asking for a password.")
@with_console
def command(console: Console, url: str, email: str | None, with_token: bool) -> None:
    """Save a token for the server at URL."""
    url = server_url(url)
    token = sys.stdin.readline().strip() if with_token else _new_token(url, email)
    email = ServerClient(url, f"Bearer {token}").get("/api/me", _Me).email
    save_token(url, token)
    console.result(
        "success", f"Signed in to {url} as {email}. The token is in {credentials_file()}.", url=url, email=email
    )


def _new_token(url: str, email: str | None) -> str:
    email = email or click.prompt("Email", err=True)
    typed = sys.stdin.isatty()
    password = click.prompt("Password", hide_input=True, err=True) if typed else sys.stdin.readline().rstrip("\n")
    server = ServerClient(url, f"Basic {b64encode(f'{email}:{password}'.encode()).decode()}")
    return server.post("/api/tokens", NewToken(f"firedrill login on {socket.gethostname()}"[:100]), IssuedToken).token
