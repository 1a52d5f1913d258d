"""Making settings from a YAML file and options, and writing them back as a config that reruns."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import TypeAdapter, ValidationError

from histoflow.config.settings import Settings
from histoflow.runtime.errors import InputError, suggestion
from histoflow.runtime.text import read_text

S = TypeVar("S", bound=Settings)
CONFIG = "config.yaml"  # among a run's results
PATH_KEYS = ("data", "features", "annotations", "labels", "splits", "unlabelled", "results", "out")
_MAYBE_PATH_KEYS = ("encoder", "members", "policy")


class _TextLoader(yaml.BaseLoader):
    """Every value stays text until its field reads it, so `007` and `no` can be names."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        keys = [_key(str(key.value)) for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if keys[position] in keys[:position]:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def make_settings(kind: type[S], options: Mapping[str, Any], config: str | Path | None = None) -> S:
    """Options win over the config. An option of None counts as not given."""
    given = _normalised({key: value for key, value in options.items() if value not in (None, (), [])})
    values = (_read_config(Path(config), kind) if config else {}) | given
    if isinstance(values.get("variants"), list | tuple):
        values["variants"] = [
            {key: value for key, value in variant.items() if key not in given} if isinstance(variant, dict) else variant
            for variant in values["variants"]
        ]
    return validated(kind, values, lambda key: f"{config}: {key}" if config and key not in given else _option(key))


def validated(kind: type[S], values: Mapping[str, Any], name_of: Any = str) -> S:
    try:
        return kind(**values)
    except ValidationError as errors:
        error = min(errors.errors(), key=lambda found: found["type"] != "extra_forbidden")
        key = str(error["loc"][0])
        if error["type"] == "extra_forbidden":
            raise InputError(
                f"{name_of(key)} is not a setting of {kind.command}. {suggestion(key, kind.model_fields)}"
            ) from None
        if error["type"] == "string_pattern_mismatch":
            raise InputError(f"{name_of(key)} is {values[key]!r}. Use letters, digits, spaces and . + - _.") from None
        if error["type"] == "missing":
            raise InputError(f"{_option(key)} is missing. Give it on the command line or in the config.") from None
        raise InputError(
            f"{name_of(key)} is {values.get(key)!r}. {error['msg'].removeprefix('Value error, ')}."
        ) from None


def as_config(settings: Settings) -> dict[str, Any]:
    """Every setting as plain values, with absolute paths."""
    values = _anchored(settings.model_dump(mode="json", exclude={"results", "scheduler"}), Path.cwd())
    return {"command": settings.command} | {key: value for key, value in values.items() if value not in (None, [])}


def write_config(values: Mapping[str, Any], file: Path) -> None:
    file.write_text(yaml.safe_dump(dict(values), sort_keys=False, allow_unicode=True), encoding="utf-8")


def _read_config(file: Path, kind: type[Settings]) -> dict[str, Any]:
    try:
        values = yaml.load(read_text(file).replace("\xa0", " "), _TextLoader) or {}
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        raise InputError(f"{file}{f', line {mark.line + 1}' if mark else ''} is not valid YAML: {problem}.") from None
    if not isinstance(values, dict):
        raise InputError(f"{file} must hold lines such as 'folds: 5', with a space after each colon.")
    values = _anchored(_normalised(values), file.parent)
    if values.pop("command", kind.command).replace("_", "-") != kind.command:
        raise InputError(f"{file} was written for another command. Run that one, or remove its 'command' line.")
    if isinstance(values.get("variants"), list):
        values["variants"] = [
            _anchored(_normalised(v), file.parent) if isinstance(v, dict) else v for v in values["variants"]
        ]
    return values


def _key(text: str) -> str:
    return re.sub(r"[-\s]+", "_", text.strip().lstrip("-")).lower()


def _option(key: str) -> str:
    return "DATA" if key == "data" else f"--{key.replace('_', '-')}"


def _normalised(values: Mapping[str, Any]) -> dict[str, Any]:
    result = {_key(key): value for key, value in values.items() if value not in ("", "null", "Null", "NULL", "~")}
    for key, value in result.items():
        if isinstance(value, str) and re.fullmatch(r"[“‘].*[”’]", value):
            raise InputError(f"{key} is {value}, in curly quotes. Use straight quotes, or none.")
    if "register" in result:
        try:
            result["no_register"] = not TypeAdapter(bool).validate_python(given := result.pop("register"))
        except ValidationError:
            raise InputError(f"register is {given!r}. Write true or false.") from None
    return result


def _anchored(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Relative paths start at `folder`. An encoder or policy is a path only if it exists there."""

    def anchor(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [anchor(key, item) for item in value]
        if not isinstance(value, str) or key not in (*PATH_KEYS, *_MAYBE_PATH_KEYS):
            return value
        path = (folder / Path(value.replace("\\", "/")).expanduser()).absolute()
        return (
            str(path)
            if key in PATH_KEYS or (path.is_file() if key == "policy" else (path / "config.json").is_file())
            else value
        )

    return {key: anchor(key, value) for key, value in values.items()}
