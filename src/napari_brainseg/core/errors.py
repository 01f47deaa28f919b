"""The error that every interface shows to the user as it is."""


class InputError(ValueError):
    """A fault in the input. Its text names the cause and the remedy."""
