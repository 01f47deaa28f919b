"""Flags and help made from the `Option` declarations of methods, filters and pipelines."""

import pkgutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import click

from napari_brainseg.core.options import Option, Table, options_of

# Keys in Click's context.
_FLAGS, _GIVEN = f"{__name__}.flags", f"{__name__}.given"


@dataclass(frozen=True)
class ChoiceFlag:
    """A flag that picks an entry of a table, and so brings that entry's options with it.

    Attributes
    ----------
    parameter : str
        The flag's Python name.
    table : Table
    default : str, optional
        The entry that is used without the flag.
    """

    parameter: str
    table: Table
    default: str | None = None


class DeclaredCommand(click.Command):
    """A command whose callback gets the declared options that were given, as `options`.

    They are passed on as text, for the API to check. Only the chosen entry is imported, except
    to show help or to explain a flag that does not belong to it.

    Parameters
    ----------
    shared : str, optional
        The ``module:function`` whose own options apply whichever entry is chosen.
    choosers : iterable of ChoiceFlag
    """

    def __init__(
        self,
        *args: Any,
        shared: str | None = None,
        choosers: Iterable[ChoiceFlag] = (),
        **rest: Any,
    ) -> None:
        super().__init__(*args, **rest)
        self._shared, self._choosers = shared, tuple(choosers)

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        fixed = super().get_params(ctx)
        # In the help, these flags come before the outputs.
        at = next((n for n, each in enumerate(fixed) if each.name == "output"), len(fixed))
        return [*fixed[:at], *ctx.meta.get(_FLAGS, ()), *fixed[at:]]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_FLAGS] = self._flags(ctx, self._shared_options().values())
        given = self._peek(ctx, args)
        ctx.meta[_GIVEN] = given
        picks = [(each.table, given.get(each.parameter) or each.default) for each in self._choosers]
        try:
            return self._parse(ctx, args, [(table, name) for table, name in picks if name in table])
        except click.NoSuchOption:
            # If it is another entry's option, the API then says which options this one has.
            return self._parse(ctx, args, [(table, name) for table, _ in picks for name in table])

    def _parse(
        self, ctx: click.Context, args: list[str], entries: list[tuple[Table, Any]]
    ) -> list[str]:
        own = [option for table, name in entries for option in table.options(name).values()]
        ctx.meta[_FLAGS] += self._flags(ctx, own, hidden=True)
        rest = super().parse_args(ctx, list(args))
        values = {flag.name: ctx.params.pop(flag.name) for flag in ctx.meta[_FLAGS]}
        ctx.params["options"] = {
            name: None if value == "none" else value
            for name, value in values.items()
            if value is not None
        }
        return rest

    def _peek(self, ctx: click.Context, args: list[str]) -> dict[str, Any]:
        """The flags' values, read before all the flags are known."""
        flags = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        lenient = click.Command(None, params=[*flags], add_help_option=False)
        return lenient.make_context(
            None, list(args), resilient_parsing=True, ignore_unknown_options=True
        ).params

    def _shared_options(self) -> Mapping[str, Option]:
        return options_of(pkgutil.resolve_name(self._shared)) if self._shared else {}

    def _flags(
        self, ctx: click.Context, options: Iterable[Option], *, hidden: bool = False
    ) -> list[click.Option]:
        taken = {parameter.name for parameter in self.get_params(ctx)}
        new = {option.name: option for option in options if option.name not in taken}
        return [_flag(option, hidden=hidden) for option in new.values()]

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List each entry with its options, or only those that the command line chose."""
        given = ctx.meta.get(_GIVEN, {})
        entries = [(each, name) for each in self._choosers for name in each.table]
        chosen = [(each, name) for each, name in entries if given.get(each.parameter) == name]
        for chooser, name in chosen or entries:
            flags = [_flag(option) for option in chooser.table.options(name).values()]
            with formatter.section(f"--{chooser.parameter} {name}"):
                formatter.write_text(chooser.table.summary(name))
                if records := [record for flag in flags if (record := flag.get_help_record(ctx))]:
                    formatter.write_dl(records)
        super().format_epilog(ctx, formatter)


def _flag(option: Option, *, hidden: bool = False) -> click.Option:
    word = option.name.replace("_", "-")
    if option.kind is bool:
        names = f"--{word}/--no-{word}" if option.default else f"--{word}"
        return click.Option(
            [names, option.name], is_flag=True, default=None, help=option.help, hidden=hidden
        )
    default = "" if option.default is None else f"; default {option.default}"
    return click.Option(
        [f"--{word}", option.name],
        metavar="NAME" if option.choices else "N",
        help=f"{option.help}  [{option.allowed}{default}]",
        hidden=hidden,
    )
