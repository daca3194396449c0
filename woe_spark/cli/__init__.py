"""The `woe-spark` command: arguments in, exit code out. Nothing heavy is imported before it is needed."""

import atexit
import gc
import signal
import sys
from collections.abc import Callable, Sequence
from inspect import Parameter, Signature
from typing import Any

import typer
from typer.core import TyperCommand

from .commands import COMMANDS, Command, Flag

_SETTINGS_FILES = Flag("CONF.toml...", "files", "Settings. Later files beat earlier ones, and flags all.")
_ENGINE = Flag("--engine NAME", "engine", "auto (the default), spark, or local: this process, with no Java.")
_SET = typer.Option(None, "--set", metavar="KEY=VALUE", help="Any setting: binning.max_bins=6.")

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs `woe-spark ARGUMENTS` and exits."""
    # Python's last search for garbage would take a tenth of a short command's time.
    atexit.register(gc.freeze)
    # As an exception, SIGTERM lets any command clean up.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(arguments, prog_name="woe-spark")
    finally:
        signal.signal(signal.SIGTERM, previous)


@app.callback(invoke_without_command=True)
def _root(version: bool = typer.Option(False, "--version", help="Show the version.")) -> None:
    """Weight of Evidence binning, scorecards and classifier evaluation, on Spark or on this machine."""
    if version:
        from woe_spark.storage.record import versions

        typer.echo(f"woe-spark {versions()['woe_spark']}")
        raise typer.Exit


class _CommandWithLists(TyperCommand):
    """Reads `--counts A B` as `--counts A --counts B`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        lists = {one.opts[0] for one in self.params if (one.metavar or "").endswith("...")}
        spread: list[str] = []
        for word in args:
            is_value = not word.startswith("-") and not word.endswith(".toml")
            if is_value and len(spread) > 1 and spread[-2] in lists:
                spread.append(spread[-2])
            spread.append(word)
        return super().parse_args(ctx, spread)


def _parameter(flag: Flag) -> Parameter:
    """The flag as typer wants it: a parameter of the command's function."""
    name, _, value = flag.usage.partition(" ")
    default = ... if flag.required else None
    # Values stay text, so that `--event 010` is not ten. The settings convert what must be a number.
    kind: Any = list[str] if flag.usage.endswith("...") else str
    if not name.startswith("--"):
        declared = typer.Argument(default, metavar=name.removesuffix("..."), help=flag.help)
    elif value:
        declared = typer.Option(default, name, metavar=value, help=flag.help)
    else:
        kind = bool
        declared = typer.Option(default, f"{name}/--no-{name[2:]}", help=flag.help)
    return Parameter(flag.key.replace(".", "__"), Parameter.KEYWORD_ONLY, default=declared, annotation=kind)


def _function(command: Command) -> Callable[..., None]:
    """Commands share groups of flags, so the signature that typer reads is put together from them."""

    def call(
        files: list[str] | None, assignments: list[str] | None, engine: str | None, **flags: Any
    ) -> None:
        from .runner import run_command

        given = {name.replace("__", "."): value for name, value in flags.items() if value not in (None, [])}
        raise typer.Exit(run_command(command, files or [], given, assignments or [], engine or "auto"))

    parameters = [_parameter(flag) for flag in (*command.flags, _ENGINE, _SETTINGS_FILES)]
    parameters.append(Parameter("assignments", Parameter.KEYWORD_ONLY, default=_SET, annotation=list[str]))
    call.__dict__["__signature__"] = Signature(parameters)
    return call


for _command in COMMANDS:
    app.command(_command.name, cls=_CommandWithLists, help=_command.help)(_function(_command))


@app.command("edit")
def _edit(
    folder: str = typer.Argument(help="A folder that fit, rebin or run wrote."),
    output: str | None = typer.Option(None, metavar="PATH", help="Where to save; or FOLDER/edited."),
    port: int = typer.Option(0, metavar="N", help="The port to listen on.", show_default="any that is free"),
    # Every command takes it, so that a script can pass it to all. The editor never starts Spark.
    engine: str = typer.Option("auto", hidden=True),
) -> None:
    """Adjust the bins and the card in a browser, with no Spark."""
    from .edit import serve_editor

    raise typer.Exit(serve_editor(folder, output, port))
