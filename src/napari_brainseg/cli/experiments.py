"""The `experiment` command."""

import click


@click.command()
def experiment() -> None:
    """Not built yet."""
    raise NotImplementedError
