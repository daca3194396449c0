"""The `woe-spark` command: arguments in, exit code out. Nothing heavy is imported before it is needed."""

import inspect
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import typer

from woe_spark.commands.catalogue import COMMANDS, Command, Flag
from woe_spark.errors import WoeSparkError

DONE, FAILED, MISTAKE, LIMIT_EXCEEDED = 0, 1, 2, 3


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Runs `woe-spark ARGUMENTS` and exits."""
    # Schedulers stop a job with SIGTERM. As an exception, it lets the job clean up and record its end.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        _app()(_repeat_flags(sys.argv[1:] if arguments is None else arguments), prog_name="woe-spark")
    finally:
        signal.signal(signal.SIGTERM, previous)
    sys.exit(DONE)


def _execute(command: Command, conf: str | None, assignments: list[str], given: Mapping[Flag, Any]) -> int:
    from woe_spark.commands.configuration import load_settings
    from woe_spark.commands.job import run_command
    from woe_spark.commands.terminal import Terminal

    flagged = {flag.setting: value for flag, value in given.items() if flag.setting and value is not None}
    arguments = {
        flag.argument: list(value or ()) if flag.several else value
        for flag, value in given.items()
        if flag.argument
    }
    with Terminal() as terminal:
        try:
            tripped = run_command(command, load_settings(conf, flagged, assignments), arguments, terminal)
        except WoeSparkError as error:
            terminal.mistake(error)
            return MISTAKE
        except Exception as error:
            terminal.crash(error)
            return FAILED
    return LIMIT_EXCEEDED if tripped else DONE


def _app() -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

    @app.callback(help="Weight of Evidence binning, scorecards and classifier evaluation on Spark.")
    def root(
        version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version."),
    ) -> None: ...

    for command in COMMANDS:
        app.command(command.name, help=command.help)(_entry(command))
    return app


def _show_version(asked: bool) -> None:
    if asked:
        from woe_spark.storage.record import versions

        typer.echo(f"woe-spark {versions()['woe_spark']}")
        raise typer.Exit


def _entry(command: Command) -> Callable[..., None]:
    """A function whose signature lists the command's flags, which is how typer learns them."""
    flags = {flag.name.replace("-", "_"): flag for flag in command.flags}

    def entry(conf: str | None, assignments: list[str] | None, **values: Any) -> None:
        given = {flags[name]: value for name, value in values.items()}
        raise typer.Exit(_execute(command, conf, assignments or [], given))

    conf = typer.Argument(None, metavar="[CONF.toml]", help="A settings file. Flags beat it.")
    assignments = typer.Option(None, "--set", metavar="KEY=VALUE", help="Any setting: binning.max_bins=6.")
    parameters = [
        _parameter("conf", str, conf),
        *(_flag_parameter(name, flag) for name, flag in flags.items()),
        _parameter("assignments", list[str], assignments),
    ]
    entry.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return entry


def _flag_parameter(name: str, flag: Flag) -> inspect.Parameter:
    # Values stay text, so that `--event 010` is not ten. The settings convert what must be a number.
    kind = bool if flag.value is None else list[str] if flag.several else str
    spelling = f"--{flag.name}/--no-{flag.name}" if kind is bool else f"--{flag.name}"
    option = typer.Option(... if flag.required else None, spelling, metavar=flag.value, help=flag.help)
    return _parameter(name, kind, option)


def _parameter(name: str, kind: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)


def _repeat_flags(arguments: Sequence[str]) -> list[str]:
    """Rewrites `--counts A B` as `--counts A --counts B`, since typer takes one value for each flag."""
    several = {f"--{flag.name}" for command in COMMANDS for flag in command.flags if flag.several}
    rewritten: list[str] = []
    for argument in arguments:
        is_value = not argument.startswith("-") and not argument.endswith(".toml")
        if is_value and len(rewritten) >= 2 and rewritten[-2] in several:
            rewritten.append(rewritten[-2])
        rewritten.append(argument)
    return rewritten
