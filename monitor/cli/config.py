"""Reads settings: the file, then MONITOR_* variables, then flags."""

import tomllib
from pathlib import Path
from typing import Any

import click
from pydantic import ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

from monitor.cli.files import FILE
from monitor.cli.machine_list import read_machines
from monitor.errors import UserError
from monitor.settings import Settings

config_option = click.option(
    "--config", type=FILE, envvar="MONITOR_CONFIG", help="Settings file, in TOML."
)


class _Environment(Settings, BaseSettings):  # type: ignore[misc]
    """Tells pydantic-settings which variables to look for."""


def load_settings(path: Path | None, **flags: Any) -> Settings:
    """Flags are named as keys, with `__` between levels. A flag that is None is not set."""
    try:
        data = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
        variables = EnvSettingsSource(
            _Environment, env_prefix="MONITOR_", env_nested_delimiter="__"
        )
        data = _merged(data, variables())
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except SettingsError as error:
        raise UserError(f"a MONITOR_ variable is not valid: {error}") from None
    except ValueError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None
    for key, value in flags.items():
        if value is not None:
            for part in reversed(key.split("__")):
                value = {part: value}
            data = _merged(data, value)
    if path and isinstance(data.get("machines"), str):
        data["machines"] = read_machines(path.parent / data["machines"])
    try:
        return Settings.model_validate(data)
    except ValidationError as error:
        problems = map(_problem, error.errors())
        raise UserError(
            f"bad settings{f' in {path}' if path else ''}: {'; '.join(problems)}"
        ) from None


def _problem(error: ErrorDetails) -> str:
    """In TOML's words, where pydantic would use Python's."""
    where, text = ".".join(map(str, error["loc"])), error["msg"].removeprefix("Value error, ")
    if error["type"] == "list_type":
        text = "start each with [[sources]]" if where == "sources" else "write a list, in [ ]"
    elif error["type"] in ("model_type", "dict_type"):
        text = "write a table, such as { key = value }"
    elif error["type"] == "float_parsing":
        text = "write a plain number, with no unit; times are in seconds"
    return f"{where or 'top level'}: {text}"


def _merged(base: Any, over: Any) -> Any:
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: _merged(base.get(key), value) for key, value in over.items()}
    return over
