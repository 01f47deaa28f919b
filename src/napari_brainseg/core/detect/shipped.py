"""The models that come with the package."""

from functools import cache
from importlib.resources import files

from napari_brainseg.core.learning.networks import Networks, read_model


def file_name(kind: str, ndim: int) -> str:
    """The file of the model of ``tumour`` or ``lesions`` for slices or volumes."""
    return f"{kind}-{ndim}d.npz"


@cache
def shipped_model(kind: str, ndim: int) -> Networks:
    """The model that comes with the package."""
    with (files(__package__) / "models" / file_name(kind, ndim)).open("rb") as file:
        return read_model(file)
