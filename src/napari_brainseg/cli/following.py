"""The `follow` command."""

import click


@click.command()
def follow() -> None:
    """Not built yet."""
    raise NotImplementedError
