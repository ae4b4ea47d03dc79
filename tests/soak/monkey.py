"""Random keys, clicks, pastes and resizes on every pane of the demo while faults fire. It must not crash.

python -m tests.soak.monkey --moves 5000 --seed 1
"""

import argparse
import asyncio
import random
from contextlib import suppress
from unittest import mock

from textual import events
from textual.pilot import OutOfBounds

from raft_console.demo.setup import DemoSetup
from raft_console.sandbox.faults import Fault, FaultName
from raft_console.system.paths import AppPaths
from raft_console.ui.commands import AppCommands
from raft_console.ui.panes.webhook.pane import WebhookPane
from tests.support import isolation
from tests.support.dashboard_driver import build_key_event, run_dashboard

_SIZES = ((20, 5), (21, 40), (200, 6), (40, 12), (80, 24), (120, 32), (160, 45))
_PASTES = ("[/", "研发 🚀", "\x1b[2J\u202e", '{"events": [null', "x" * 3000, "\r\n\t", "60", "")
_FAULTS = [name for name in FaultName if name is not FaultName.REVOKE]
_MOVE_WEIGHTS = frozendict(key=70, click=10, paste=4, resize=4, fault=3, action=9)
# Extra weight for the keys that answer prompts and send replies.
_FREQUENT_KEYS = ["enter", "tab", "escape"] * 9 + ["ctrl+s", "backspace", "2", "R"] * 3


def list_keys(app):
    bound_keys = [*action.keys.split() for action in app.keymap.actions.values()]
    return [key for key in bound_keys if key != "ctrl+c"] + _FREQUENT_KEYS


async def make_random_move(driver, controller, generator):
    app = driver.app
    [move] = generator.choices(list(_MOVE_WEIGHTS), list(_MOVE_WEIGHTS.values()))
    match move:
        case "key":
            app.post_message(build_key_event(generator.choice(list_keys(app))))
        case "click":
            offset = tuple(map(generator.randrange, app.size))
            with suppress(OutOfBounds):
                await driver.pilot.click(offset=offset, times=generator.randint(1, 2))
        case "paste":
            app.post_message(events.Paste(generator.choice(_PASTES)))
        case "resize":
            await driver.pilot.resize_terminal(*generator.choice(_SIZES))
        case "fault":
            controller.sandbox.inject_fault(Fault(generator.choice(_FAULTS)))
            # Random input soon leaves Operate, and would then never reach a reply or an ack.
            await controller.kill_agent()
            controller.session.mode_control.take_over()
        case "action" if app.screen is app.dashboard:
            app.call_later(app.perform_action, generator.choice(list(app.keymap.actions)))


async def run_soak(move_count, seed):
    """Return the names of the panes and the screens that were visited."""
    generator = random.Random(seed)
    demo = DemoSetup(AppPaths.for_user(), "published")
    visited = set()
    # Two actions post to a typed URL, which here could be anyone's. They get the built-in receiver's or none.
    get_receiver_url = mock.AsyncMock(side_effect=lambda _: demo.controller.session.state.receiver_url)
    with (
        mock.patch.object(WebhookPane, "prompt_receiver_url", get_receiver_url),
        mock.patch.object(AppCommands, "do_quit", return_value=None),
    ):
        async with run_dashboard(demo.setup) as driver:
            app = driver.app
            for _ in range(move_count):
                await make_random_move(driver, demo.controller, generator)
                # The pause varies how much of a move is handled before the next one arrives.
                await asyncio.sleep(generator.choice([0, 0.002, 0.02]))
                visited |= {app.dashboard.current_pane.NAME, type(app.screen).__name__}
                assert app.return_code is None, f"the dashboard exited with {app.return_code}"
    return visited


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--moves", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with isolation.isolate_process():
        print("Visited", *sorted(asyncio.run(run_soak(arguments.moves, arguments.seed))))
