from pathlib import Path

import click
import msgspec

from firedrill.cli.console import Console, with_console
from firedrill.model.values import encode
from firedrill.source.authoring.editor_schemas import FOLDER, file_schema, write_schemas
from firedrill.source.project import find_root
from firedrill.source.reading.files import SHAPES


@click.command()
@click.argument("kind", type=click.Choice(list(SHAPES)), required=False)
@click.option("--output", type=click.Path(file_okay=False, path_type=Path), help=f"Default: the project's {FOLDER}.")
@with_console
def command(console: Console, kind: str | None, output: Path | None) -> None:
    """Write JSON Schemas of the source files, for editors. Given a kind, print its schema instead."""
    if kind and output:
        raise click.UsageError("Name a kind to print its schema, or give --output to write them all.")
    if kind:
        schema = file_schema(kind)
        console.result("success", msgspec.json.format(encode(schema)).decode(), schema=schema)
    else:
        written = list(map(str, write_schemas(output or find_root(console.root) / FOLDER)))
        console.result("success", "\n".join(written), written=written)
