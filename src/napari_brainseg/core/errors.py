"""The error that every interface shows to the user as it is."""


class InputError(ValueError):
    """A fault in the input. Its text names the cause and the remedy."""


def cause_of(error: BaseException) -> str:
    """Why one of many runs failed, for its row of a table."""
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
