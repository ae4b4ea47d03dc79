"""Input, colour and external programs of the installed command in a real pseudo-terminal."""

import os
import re
import sys

from tests.support.isolation import COMMAND
from tests.support.sandbox_process import SandboxProcess
from tests.support.terminal import Terminal
from tests.ui.terminal_steps import DEMO_READY_TEXT, send_and_wait, take_over

ESCAPE = "\x1b"
CTRL_O = "\x0f"
CTRL_U = "\x15"
ENTER_ALTERNATE_SCREEN = "\x1b[?1049h"
ACCENT_COLOR_PARAMETERS = b"38;2;79;210;242"
KITTY_REPORT_ALL_KEYS = 8
# A terminal's parser tells Escape from the start of an escape sequence only by the pause around it.
ESCAPE_PAUSE_SECONDS = 0.3


def encode_kitty_phrase(phrase):
    """Return the sequence in which kitty's keyboard protocol sends `phrase` from an input method."""
    code_points = ":".join(str(ord(character)) for character in phrase)
    return f"\x1b[32;;{code_points}u"


def test_the_editor_and_the_pager_receive_the_text(tmp_path):
    editor_command = f"""{sys.executable} -c "import sys; open(sys.argv[1], 'a').write(' and edited')" """
    pager_file = tmp_path / "paged"
    environment = os.environ | {"EDITOR": editor_command, "PAGER": f"tee {pager_file}"}
    with Terminal([COMMAND, "demo"], environment) as terminal:
        terminal.wait_for_text(DEMO_READY_TEXT)
        take_over(terminal)
        send_and_wait(terminal, "Rtyped", "typed")
        send_and_wait(terminal, CTRL_O, "and edited")
        terminal.read_output(ESCAPE_PAUSE_SECONDS)
        send_and_wait(terminal, ESCAPE, "commands")
        terminal.read_output(ESCAPE_PAUSE_SECONDS)
        send_and_wait(terminal, "v", "Raw JSON")
        send_and_wait(terminal, "p", ENTER_ALTERNATE_SCREEN)
    assert '"senderName": "scout"' in pager_file.read_text()


def test_with_no_color_the_selection_and_the_states_are_still_visible():
    with Terminal([COMMAND, "demo"], os.environ | {"NO_COLOR": "1"}) as terminal:
        terminal.wait_for_text(DEMO_READY_TEXT, "healthy", "online")
        screen = terminal.screen
        assert all(text in screen for text in ("▸ #ops", "✓ healthy", "● online", "WATCH"))
    assert ACCENT_COLOR_PARAMETERS not in terminal.output


def test_invalid_utf8_is_tolerated_and_an_input_method_phrase_arrives_intact():
    phrase = "部署已完成请检查日志"
    with SandboxProcess(dict(os.environ)) as sandbox, Terminal([COMMAND], sandbox.environment) as terminal:
        sandbox.post_message("#ops", "@scout hello")
        terminal.wait_for_text("1 unread")
        take_over(terminal)
        send_and_wait(terminal, "/", "filter:")
        os.write(terminal.master, b"\xe9 ")
        terminal.wait_for_text("Nothing matches")
        send_and_wait(terminal, f"{CTRL_U}\rR", "ctrl+s")
        send_and_wait(terminal, encode_kitty_phrase(phrase), phrase)
    (keyboard_flags,) = re.findall(rb"\x1b\[>(\d+)u", terminal.output)
    assert not int(keyboard_flags) & KITTY_REPORT_ALL_KEYS
