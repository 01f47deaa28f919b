"""The table of methods: ours, those that other packages register, and objects given in a call."""

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from napari_brainseg.core.errors import InputError, cause_of
from napari_brainseg.core.options import Option, Table

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from napari_brainseg.core.cluster.adapters import Adapter

GROUP = "napari_brainseg.methods"


class Supplied(str):
    """The name of a method that was given as an object, which it carries along.

    As text it passes through every pipeline, message and history as a built-in name does.
    """

    adapter: "Adapter"

    def __new__(cls, name: str, adapter: "Adapter") -> "Supplied":
        supplied = super().__new__(cls, name)
        supplied.adapter = adapter
        return supplied

    def __reduce__(self) -> tuple[Any, ...]:
        return Supplied, (str(self), self.adapter)

    def __deepcopy__(self, memo: Any) -> "Supplied":
        return self

    def __eq__(self, other: object) -> bool:
        # Two functions may share a name, and must not share what a scan remembers of a run.
        differs = isinstance(other, Supplied) and other.adapter is not self.adapter
        return not differs and str(self) == (str(other) if isinstance(other, str) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return super().__hash__()

    def __repr__(self) -> str:
        return str(self)


class Methods(Table):
    """A table that other packages add to. They are looked for only if a name is not ours."""

    def __iter__(self) -> Iterator[str]:
        return iter([*self._entries, *self._registered()])

    def __len__(self) -> int:
        return len(self._entries) + len(self._registered())

    def __contains__(self, name: object) -> bool:
        if isinstance(name, Supplied) or super().__contains__(name):
            return True
        return isinstance(name, str) and name in self._registered()

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if isinstance(adapter := self._adapter(name), str):
            raise InputError(adapter)
        return adapter or super().__getitem__(name)

    def name_of(self, choice: Any) -> Any:
        """A name stays as it is. A clusterer or a function becomes `Supplied`."""
        if isinstance(choice, str):
            return choice
        from napari_brainseg.core.cluster.adapters import adapt

        adapter = adapt(choice, self)
        return Supplied(adapter.name, adapter)

    def summary(self, name: str) -> str:
        adapter = self._adapter(name)
        if adapter is None:
            return super().summary(name)
        return adapter if isinstance(adapter, str) else adapter.summary

    def options(self, name: str) -> Mapping[str, Option]:
        adapter = self._adapter(name)
        if adapter is None:
            return super().options(name)
        return {} if isinstance(adapter, str) else adapter.options

    def _adapter(self, name: str) -> "Adapter | str | None":
        """Another's method, or why it cannot be loaded: that must not break help or a widget."""
        name = self.name_of(name)
        if isinstance(name, Supplied):
            return name.adapter
        if name in self._entries or name not in self:
            return None
        return _loaded(self._registered()[name])

    def _registered(self) -> Mapping[str, "EntryPoint"]:
        return _entry_points(tuple(self._entries), tuple(sys.path))


@cache
def _entry_points(taken: tuple[str, ...], path: tuple[str, ...]) -> Mapping[str, "EntryPoint"]:
    """`path` only keys the cache, so that a folder added to `sys.path` is searched too."""
    from importlib.metadata import entry_points

    found: dict[str, EntryPoint] = {}
    for entry in sorted(entry_points(group=GROUP), key=lambda entry: (entry.name, entry.value)):
        if entry.name in taken or found.setdefault(entry.name, entry).value != entry.value:
            warnings.warn(
                f"{entry.value} was left out: there is already a method {entry.name!r}.",
                stacklevel=2,
            )
    return found


@cache
def _loaded(entry: "EntryPoint") -> "Adapter | str":
    from napari_brainseg.core.cluster.adapters import adapt

    try:
        return adapt(entry.load())
    except Exception as error:
        return (
            f"The method {entry.name} could not be loaded from {entry.value} "
            f"({cause_of(error).rstrip('.')}). Repair or uninstall its package."
        )
