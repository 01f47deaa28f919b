"""`follow`."""


def follow() -> None:
    """Not built yet."""
    raise NotImplementedError
