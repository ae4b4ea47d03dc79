"""The user's config.toml, and the reading of any TOML file with actionable error messages."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, inspect

from raft_console import limits
from raft_console.errors import RefusedError
from raft_console.secret import TOKEN_PREFIX
from raft_console.system import files
from raft_console.system.paths import AppPaths

TimeStyle = Literal["local", "utc", "relative"]

_MAX_KEY_PARTS = 64
_MAX_QUOTED_CHARACTERS = 80
# Outside a comment: a key named token, or a token as any key's value.
_INLINE_TOKEN = re.compile(
    rf"^([^#\n]*[{{,.])?[ \t]*token[ \t]*=|^[^#\n]*{TOKEN_PREFIX}[\w-]{{16}}", re.MULTILINE
)
# Replacements for phrases in msgspec's validation errors.
_SCHEMA_ERROR_REPLACEMENTS = frozendict(
    {
        "Object contains unknown field": "there is no key",
        "Object missing required field": "it lacks the key",
        "Invalid enum value": "it cannot be",
    }
)
_TYPE_ERROR_REPLACEMENTS = frozendict(
    {
        "Expected": "expected",
        "`int`": "a whole number",
        "`float`": "a number",
        "`str`": "text in quotes",
        "`bool`": "true or false",
        "`object`": "a table",
        "`array`": "a list",
        "`str | object`": "text in quotes",
    }
)

# tomllib takes time quadratic in the number of parts of a dotted key.
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_OVERLONG_KEY = re.compile(rf"(?:^|[\[{{,]){_KEY_PART}(?:\.{_KEY_PART}){{{_MAX_KEY_PARTS}}}", re.MULTILINE)


class ConfiguredAgent(msgspec.Struct, forbid_unknown_fields=True):
    """An `[agents.NAME]` table: the agent's server, and the source of its token."""

    server: str
    token_env: str = ""
    token_file: str = ""
    token_command: str = ""
    agent_id: str = ""


class Settings(msgspec.Struct, forbid_unknown_fields=True):
    """The contents of config.toml. Each field is a key of the file, and every key is optional."""

    theme: str = "raft-dark"
    times: TimeStyle = "local"
    bell: bool = True
    rules: Literal["published", "source"] = "published"
    old_unread_seconds: Annotated[int, Meta(ge=1)] = 300
    answer_within_seconds: Annotated[int, Meta(ge=1)] = 600
    receiver_port: Annotated[int, Meta(ge=0, le=65_535)] = 8787
    journal_days: Annotated[int, Meta(ge=1, le=3650)] = 7
    journal_megabytes: Annotated[int, Meta(ge=1)] = 1024
    keys: dict[str, str | dict[str, str]] = {}
    agents: dict[str, ConfiguredAgent] = {}

    @property
    def remapped_keys(self) -> dict[str, str]:
        """The `[keys]` table, flattened so that it is keyed by action id.

        TOML parses `inbox.ack = "A"` as a nested table, and `"inbox.ack" = "A"` as one key.
        """
        keys_by_action_id = {}
        for name, value in self.keys.items():
            keys_by_verb = value if isinstance(value, dict) else {"": value}
            for verb, keys in keys_by_verb.items():
                keys_by_action_id[f"{name}.{verb}".rstrip(".")] = keys
        return keys_by_action_id


def load_settings(paths: AppPaths) -> Settings:
    """Read config.toml, or return the defaults if it does not exist."""
    path = paths.settings_file
    if not path.is_file():
        return Settings()
    text = files.read_text(path)
    _reject_inline_token(path, text)
    document = _parse_toml(path, text)
    agent_tables = document.get("agents")
    if isinstance(agent_tables, dict):
        # Validate each agent separately first, because msgspec's error would omit the agent's name.
        for name, table in agent_tables.items():
            convert_table(table, ConfiguredAgent, f"{path}, [agents.{name}]")
    return convert_table(document, Settings, str(path))


def read_toml[T](path: Path, schema: type[T], max_bytes: int = limits.MAX_FILE_BYTES) -> T:
    """Read the TOML file at `path` as `schema`, or raise `RefusedError`."""
    document = _parse_toml(path, files.read_text(path, max_bytes))
    return convert_table(document, schema, str(path))


def convert_table[T](table: object, schema: type[T], location: str) -> T:
    """Convert `table` to `schema`, or raise a `RefusedError` whose message starts with `location`."""
    try:
        return msgspec.convert(table, schema)
    except msgspec.ValidationError as error:
        reason, _, quoted_key_path = str(error).partition(" - at `$.")
        key_path = quoted_key_path.removesuffix("`")
        key_location = f"{location}, {key_path}" if key_path else location
        raise RefusedError(
            f"{key_location}: {_reword_validation_error(reason)}.", _describe_choices(schema, key_path)
        ) from None
    except ValueError as error:
        raise RefusedError(f"{location}: {error}.") from None


def _reject_inline_token(path: Path, text: str) -> None:
    if match := _INLINE_TOKEN.search(text):
        line_number = text.count("\n", 0, match.start()) + 1
        raise RefusedError(
            f"{path}, line {line_number}: a token must not be written into this file.",
            'Replace it with token_env = "VARIABLE", token_file = "PATH" or token_command = "COMMAND".',
        )


def _parse_toml(path: Path, text: str) -> dict[str, Any]:
    if _OVERLONG_KEY.search(text):
        raise RefusedError(f"{path} has a key of more than {_MAX_KEY_PARTS} dotted parts.")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise RefusedError(f"{path}: {error}.", _quote_invalid_line(text, error)) from None


def _quote_invalid_line(text: str, error: Exception) -> str:
    """Quote the line that `error` names, if any. Its repr exposes characters such as a no-break space."""
    match = re.search(r"at line (\d+)", str(error))
    if match is None:
        return ""
    line_index = int(match[1]) - 1
    line = text.split("\n")[line_index].removesuffix("\r")[:_MAX_QUOTED_CHARACTERS]
    return f"This is not TOML: {line!r}" if line else ""


def _reword_validation_error(reason: str) -> str:
    """Type names are replaced only in a type error. Other errors quote user input, which must not change."""
    replacements = _TYPE_ERROR_REPLACEMENTS if reason.startswith("Expected") else _SCHEMA_ERROR_REPLACEMENTS
    for phrase, replacement in replacements.items():
        reason = reason.replace(phrase, replacement)
    return reason


def _describe_choices(schema: type, key_path: str) -> str:
    """List the valid keys of the table at `key_path`, or the valid values of the enumeration there."""
    match _find_type_info(schema, key_path):
        case inspect.StructType(fields=fields):
            return f"The keys are {', '.join(field.encode_name for field in fields)}."
        case inspect.LiteralType(values=values):
            return f"It is one of {', '.join(map(str, values))}."
        case inspect.EnumType(cls=enum_type):
            return f"It is one of {', '.join(map(str, enum_type))}."
    return ""


def _find_type_info(schema: type, key_path: str) -> inspect.Type | None:
    """Return the type at `key_path`, in which msgspec writes any key of a dict as `[...]`."""
    type_info: inspect.Type | None = inspect.type_info(schema)
    for name in filter(None, re.split(r"\.|(\[\.\.\.\])", key_path)):
        match type_info:
            case inspect.StructType(fields=fields):
                type_info = next((field.type for field in fields if field.encode_name == name), None)
            case inspect.DictType(value_type=value_type) | inspect.FrozenDictType(value_type=value_type):
                type_info = value_type
            case _:
                return None
    return type_info
