"""The `refine` command."""

import click


@click.command()
def refine() -> None:
    """Not built yet."""
    raise NotImplementedError
