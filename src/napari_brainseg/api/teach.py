"""`teach`."""


def teach() -> None:
    """Not built yet."""
    raise NotImplementedError
