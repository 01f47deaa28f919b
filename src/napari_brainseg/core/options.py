"""Typed options, declared once in a function's signature.

An option is a keyword parameter annotated with `Option`::

    def fcm(points, ..., *, m: Annotated[float, Option("Fuzziness.", above=1, most=10)] = 2.0)

The API validates against it, and the widgets' forms and the command's help are built from it.
"""

import inspect
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from napari_brainseg.core.errors import InputError


@dataclass(frozen=True)
class Option:
    """What a user may set. `options_of` fills in the name, type and default.

    An option whose default is None may be left unset; its `kind` is the type of a set value.
    One that is `ours` belongs to a step that we added to a paper. ``as_published`` leaves it out.
    """

    help: str
    least: float | None = None
    above: float | None = None
    most: float | None = None
    choices: Collection[str] = ()
    ours: bool = False
    name: str = ""
    kind: Any = None
    default: Any = None

    def __hash__(self) -> int:
        return hash((self.help, self.name))

    @property
    def allowed(self) -> str:
        """The allowed values, in words."""
        if self.choices:
            return "one of " + ", ".join(self.choices)
        if self.kind is bool:
            return "true or false"
        limits = {"at least": self.least, "above": self.above, "at most": self.most}
        said = [f"{words} {limit:g}" for words, limit in limits.items() if limit is not None]
        number = "a whole number" if self.kind is int else "a number"
        return f"{number} {' and '.join(said)}".strip()

    def check(self, value: Any) -> Any:
        """Return `value`, which may be text, as this option's type, if it is allowed."""
        if value is None and self.default is None:
            return None
        if type(value) is self.kind and value == self.default:
            return value
        if isinstance(self.choices, Table):
            value = self.choices.name_of(value)
            if value in self.choices:
                return value
        from pydantic import ValidationError

        try:
            typed = _adapter(self).validate_python(value)
            if not self.choices or typed in self.choices:
                return typed
        except ValidationError:
            pass
        raise InputError(f"{self.name} must be {self.allowed}, not {value!r}.")


@cache
def _adapter(option: Option) -> Any:
    from pydantic import Field, TypeAdapter

    limits = Field(ge=option.least, gt=option.above, le=option.most)
    limited: Any = Annotated[option.kind, limits]
    return TypeAdapter(limited)


@cache
def options_of(function: Callable[..., Any]) -> Mapping[str, Option]:
    """The options that `function` declares, by name."""
    hints = get_type_hints(function, include_extras=True)
    options = {}
    for name, parameter in inspect.signature(function).parameters.items():
        match get_args(hints.get(name)):
            case (kind, Option() as option):
                if parameter.default is None:
                    kind = get_args(kind)[0]
                if get_origin(kind) is Literal:
                    kind, option = str, replace(option, choices=get_args(kind))
                options[name] = replace(option, name=name, kind=kind, default=parameter.default)
    return options


def words_in_list(given: Any) -> list[str]:
    """The distinct words of a user's list, which may be text such as "a,b" or hold such texts."""
    texts = [given] if isinstance(given, str) else given or ()
    return list(dict.fromkeys(re.findall(r"[^,\s]+", " ".join(map(str, texts)))))


def chosen_from(choices: Collection[str], given: Any, noun: str) -> list[str]:
    """A user's list in lower case, if each word is one of the `choices`."""
    words = words_in_list(map(str.lower, words_in_list(given)))
    if unknown := [word for word in words if word not in choices]:
        raise InputError(f"There is no {noun} {unknown[0]!r}. Choose from {', '.join(choices)}.")
    return words


class Table(Mapping[str, Callable[..., Any]]):
    """The methods, filters or pipelines by name, each imported when it is first used.

    Parameters
    ----------
    noun : str
        What an entry is called in messages.
    package : str
        The package that holds the entries.
    entries : mapping of str to str
        Each public name's ``module:function`` within `package`.
    """

    def __init__(self, noun: str, package: str, entries: Mapping[str, str]) -> None:
        self.noun, self._package, self._entries = noun, package, entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __bool__(self) -> bool:
        return bool(self._entries)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._entries

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self:
            raise InputError(f"There is no {self.noun} {name!r}. Choose from {', '.join(self)}.")
        module, function = self._entries[name].split(":")
        return getattr(import_module(f"{self._package}.{module}"), function)

    def name_of(self, choice: Any) -> Any:
        """The name for what a user chose. A table that also takes objects names them here."""
        return choice

    def summary(self, name: str) -> str:
        """The first line of the entry's docstring."""
        return (inspect.getdoc(self[name]) or "").partition("\n")[0]

    def options(self, name: str) -> Mapping[str, Option]:
        """The options that the entry declares."""
        return options_of(self[name])

    def settings(self, name: str, given: Mapping[str, Any]) -> dict[str, Any]:
        """Every option that applies: those `given`, checked, and the defaults of the rest."""
        options = self.options(name)
        if unknown := [key for key in given if key not in options]:
            known = f"Its options are {', '.join(options)}." if options else "It has none."
            raise InputError(f"The {self.noun} {name} has no option {unknown[0]!r}. {known}")
        values = {
            key: option.check(given[key]) if key in given else option.default
            for key, option in options.items()
        }
        for key, option in options.items():
            if option.ours and values.get("as_published") and values.pop(key) != option.default:
                raise InputError(
                    f"{name} as published has no option {key!r}. Leave out one or the other."
                )
        return values
