"""The `teach` command."""

import click


@click.command()
def teach() -> None:
    """Not built yet."""
    raise NotImplementedError
