"""A `console` block is run, and must print what it shows. Every other command in the docs must parse."""

import asyncio
import os
import re
import shlex
from pathlib import Path

import click
import pytest

from raft_console import settings
from raft_console.cli.dashboard import build_live_setup
from raft_console.cli.main import root
from raft_console.ui import themes
from raft_console.ui.app import ConsoleApp
from tests.docs.generated import DOCS, PAGES
from tests.support.custom_receiver import serve_custom_receiver
from tests.support.isolation import COMMAND

MANUAL_PAGES = sorted({DOCS.parent / "README.md", *DOCS.glob("*.md")} - set(PAGES))


def get_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def parametrize_pages(pages):
    return pytest.mark.parametrize("page", list(pages), ids=lambda page: page.name)


@parametrize_pages(PAGES)
def test_the_generated_pages_are_current(page):
    assert page.read_text() == PAGES[page](), "Run make docs."


@parametrize_pages(page for page in MANUAL_PAGES if get_code_blocks(page, "console"))
async def test_each_shown_command_prints_what_the_page_says(sandbox, post_message, tmp_path, page):
    post_message("#ops", "@scout is staging green?")
    environment = os.environ | {"PATH": f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}"}
    for step in re.split(r"^\$ ", "".join(get_code_blocks(page, "console")), flags=re.MULTILINE)[1:]:
        command, *shown = step.splitlines()
        process = await asyncio.create_subprocess_shell(
            command, stdin=-3, stdout=-1, stderr=-2, env=environment, cwd=tmp_path
        )
        printed = (await process.communicate())[0].decode()
        assert process.returncode in (0, 1), printed
        for line in shown:
            assert re.search(".*".join(map(re.escape, line.split("…"))), printed), (command, printed)


@parametrize_pages(
    page for page in MANUAL_PAGES if "\nraft-console" in "\n" + "".join(get_code_blocks(page, "sh"))
)
def test_every_other_command_parses(page):
    for line in re.findall(r"^raft-console(.*)", "".join(get_code_blocks(page, "sh")), re.MULTILINE):
        command = root
        context = None
        arguments = shlex.split(line, comments=True)
        while (
            isinstance(command, click.Group)
            and arguments
            and (child := command.get_command(context, arguments[0]))
        ):
            context = click.Context(command, context)
            command = child
            arguments = arguments[1:]
        assert not (isinstance(command, click.Group) and arguments and not arguments[0].startswith("-")), line
        command.make_context("raft-console", arguments, context)


@parametrize_pages([*MANUAL_PAGES, *PAGES])
def test_every_link_has_a_target(page):
    for path, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)(.*?)\)", page.read_text())
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower(), anchor


async def test_the_webhook_example_passes_the_receiver_test(run_cli):
    example = {}
    secret = "0123456789abcdef" * 4
    exec(*get_code_blocks(DOCS / "webhooks.md", "python"), example)
    async with serve_custom_receiver(
        lambda *request: 200 if example["is_from_raft"](*request, secret) else 401
    ) as url:
        assert (await run_cli("webhook", "send", url, RAFT_WEBHOOK_SECRET=secret)).exit_code == 0


def test_the_configuration_examples_load(paths):
    defaults, keys, theme = get_code_blocks(DOCS / "configuration.md", "toml")
    paths.themes_directory.mkdir(parents=True)
    paths.settings_file.write_text(defaults)
    assert settings.load_settings(paths) == settings.Settings()
    paths.settings_file.write_text(keys)
    assert ConsoleApp(build_live_setup(paths, None, None)).keymap.get_key("inbox.pull") == "p"
    (paths.themes_directory / "mine.toml").write_text(theme)
    assert themes.load_theme(paths, "mine").theme.dark
