"""`refine`."""


def refine() -> None:
    """Not built yet."""
    raise NotImplementedError
