"""config.toml, token files and token commands, in the encodings and formats that editors produce."""

import os
import sys

import pytest

from raft_console import limits, settings
from raft_console.credentials.profiles import Profiles
from raft_console.errors import RefusedError
from tests.support.stub_server import TOKEN

# Copies the token's file to stdout, byte for byte.
PRINT_TOKEN_SCRIPT = "import os, sys; sys.stdout.buffer.write(open(os.environ['TOKEN_PATH'], 'rb').read())"
TOKEN_SOURCES = {
    "file": 'token_file = "token"',
    "command": f"token_command = '''\"{sys.executable}\" -c \"{PRINT_TOKEN_SCRIPT}\"'''",
}
parametrize_source = pytest.mark.parametrize("source", TOKEN_SOURCES)


async def load_configured_token(paths, source, token_text, encoding="utf-8", padding=""):
    """Write `token_text` to a file, configure an agent to read it through `source`, and load its token."""
    paths.config_directory.mkdir(parents=True)
    (paths.config_directory / "token").write_bytes(token_text.encode(encoding))
    config = f'[agents.scout]\r\nserver = "https://raft.invalid"\r\n{TOKEN_SOURCES[source]}\r\n\r\n#{padding}'
    paths.settings_file.write_bytes(config.encode(encoding))
    environment = os.environ | {"TOKEN_PATH": str(paths.config_directory / "token")}
    credential = await Profiles(paths, environment).load_credential("scout")
    return credential.token.reveal()


@parametrize_source
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_bom_crlf_and_blank_lines_are_ignored(paths, source, encoding):
    assert await load_configured_token(paths, source, f"\r\n {TOKEN} \r\n\r\n", encoding) == TOKEN


@parametrize_source
@pytest.mark.parametrize(
    ("token_text", "expected_message"),
    [
        ("\n", "it is empty"),
        (f'"{TOKEN}"', "does not start with sk_agent_"),
        (f"{TOKEN} # scout", "invalid character"),
        (TOKEN + "a" * limits.MAX_TOKEN_CHARACTERS, "4,096 characters"),
        (TOKEN + "\n" * limits.MAX_TOKEN_FILE_BYTES, "64 KiB"),
    ],
    ids=["empty", "quoted", "comment", "long token", "long file"],
)
async def test_invalid_token_error_names_the_cause_but_not_the_token(
    paths, source, token_text, expected_message
):
    with pytest.raises(RefusedError, match=expected_message) as error_info:
        await load_configured_token(paths, source, token_text)
    assert TOKEN not in str(error_info.value)


async def test_config_over_the_size_limit_is_refused(paths):
    with pytest.raises(RefusedError, match=r"config\.toml is over the limit of 8 MiB"):
        await load_configured_token(paths, "file", TOKEN, padding="-" * limits.MAX_FILE_BYTES)


@pytest.mark.parametrize("part", ["a", '"\\""', " 'a.b' "])
@pytest.mark.parametrize("template", ["{} = 1", "[{}]", "x = {{ y = 1, {} = 1 }}"])
def test_toml_key_with_too_many_dotted_parts_is_refused(tmp_path, part, template):
    path = tmp_path / "long.toml"
    path.write_text(template.format(".".join([part] * 20_000)))
    with pytest.raises(RefusedError, match="more than 64 dotted parts"):
        settings.read_toml(path, dict)


def test_dots_in_a_value_or_comment_do_not_count_as_key_parts(tmp_path):
    path = tmp_path / "dots.toml"
    path.write_text(f'# {"x." * 99}x\ntext = "{"ha." * 99}"')
    assert settings.read_toml(path, dict) == {"text": "ha." * 99}
