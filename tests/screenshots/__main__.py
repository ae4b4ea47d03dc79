"""`make screenshots` rebuilds screenshots/ from the running demo.

`python -m tests.screenshots DIRECTORY [THEME]` instead renders every pane, prompt and state at three sizes.
"""

import asyncio
import os
import sys
from contextlib import asynccontextmanager, chdir
from pathlib import Path
from unittest import mock

from raft_console.cli.dashboard import build_live_setup
from raft_console.demo.fleet_demo import DemoFleet
from raft_console.demo.setup import DemoSetup
from raft_console.dev.setup import DevSetup
from raft_console.system import files
from raft_console.system.paths import AppPaths
from raft_console.ui import themes
from tests.screenshots.renderer import build_contact_sheet, reduce_colors, render_frame
from tests.support import isolation, stub_server
from tests.support.dashboard_driver import run_dashboard

FAULTY_AGENT = Path(__file__).parents[1] / "dev" / "wrong_target_agent.py"
CHATTER = (
    "Lunch order closes at noon",
    "The new icons are in the shared folder",
    "2.4.1 is tagged",
    "Who has the big meeting room at three?",
    "Ticket queue is down to nine",
    "Coffee machine is fixed",
)


async def capture_screen(driver, *keys, expected_text="", zoom=1):
    await driver.press_keys(*keys)
    await driver.wait_for_text(expected_text)
    await driver.pilot.pause(0.4)
    driver.app.clear_notifications()
    await driver.pilot.pause(0.1)
    return render_frame(driver, zoom)


@asynccontextmanager
async def run_busy_demo(size):
    """The demo a few minutes in: a receiver registered, people posting, and the sample agent answering."""
    demo = DemoSetup(AppPaths.for_user(), "published")
    async with run_dashboard(demo.setup, size, "is staging green?") as driver:
        controller = demo.controller
        controller.chat.is_posting = False
        await controller.register_receiver()
        for _ in range(6):
            controller.chat.post_next_message()
            await driver.pilot.pause(4.5)
            await controller.advance_clock("12")
        yield driver, controller


async def capture_panes(size, zoom=1):
    """Every pane and prompt of a working console."""
    async with run_busy_demo(size) as (driver, controller):
        yield "dashboard", await capture_screen(driver, expected_text="8 of 8 answered", zoom=zoom)
        for name, keys in {"trace": "t", "help": "?", "palette": ":", "conversation": ["enter"]}.items():
            yield name, await capture_screen(driver, *keys)
            await driver.press_keys("escape")
        yield "take-over", await capture_screen(driver, "W", expected_text="Cancel")
        await driver.press_keys("y")
        await driver.wait_for_text("OPERATE")
        for number, channel in enumerate(("general", "design", "random", "releases", "support") * 4):
            await controller.post_message(
                f"#{channel}", ("priya", "tomas", "li")[number % 3], CHATTER[number % len(CHATTER)]
            )
        await controller.post_message("dm:@jonas", "jonas", "Can you roll back the canary? Errors are up.")
        await driver.wait_for_text("21 unread")
        yield "done", await capture_screen(driver, "g", "*", "d", expected_text="Cancel")
        await driver.press_keys("y")
        await driver.wait_for_text("Marked 20")
        yield "reply", await capture_screen(driver, *"gROn it.")
        yield "cleared", await capture_screen(driver, "escape", "c")
        await controller.post_message(
            "#ops", "mei", "@scout two things:\n- is the rollback done?\n- who should I tell?"
        )
        await controller.post_message("#ops", "tomas", CHATTER[0])
        yield "batch", await capture_screen(driver, "escape", "r", expected_text="pulled")
        yield "ack", await capture_screen(driver, "a")
        yield "message", await capture_screen(driver, "escape", "enter")
        yield "hints", await capture_screen(driver, "escape", "u", "1")
        yield "webhook", await capture_screen(driver, "3")
        yield "register", await capture_screen(driver, "e")
        yield "presence", await capture_screen(driver, "escape", "4")
        yield "what-if", await capture_screen(driver, *"wchtrtlTcTT")
        yield "status", await capture_screen(driver, "w", "5", "p", *"turn", "enter")
        yield "report", await capture_screen(driver, "s")
        yield "raw", await capture_screen(driver, "escape", "J")
        yield "wire", await capture_screen(driver, "escape", "J", "6")
        await driver.press_keys(
            "A", "m", "tab", "tab", *"@scout announce the freeze starts at five in #general", "enter"
        )
        yield "agent", await capture_screen(driver, expected_text="approve?")
        await driver.run_palette_command("incident everything")
        yield "diagnosis", await capture_screen(driver, "2", "escape", "D", expected_text="not_answering")


async def capture_other_commands(size, dev_size=None):
    async with run_dashboard(DemoFleet(AppPaths.for_user(), "published").setup, size, "4 broken") as driver:
        yield "fleet", await capture_screen(driver, expected_text="4 ok")
    # By short names, so that the picture shows no path.
    dev = DevSetup(AppPaths.for_user(), ["python", FAULTY_AGENT.name], "published", should_reload=False)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with chdir(FAULTY_AGENT.parent), mock.patch.dict(os.environ, PATH=path):
        async with run_dashboard(dev.setup, dev_size or size, "no new mail") as driver:
            await driver.press_keys("m")
            await driver.paste_text("Is staging green?")
            image = await capture_screen(driver, "enter", expected_text="not posted")
    yield "dev", image


async def capture_empty_states(size):
    """The states of a console that has nothing to show."""
    paths = AppPaths.for_user()
    async with run_dashboard(build_live_setup(paths, None, None), size, "Try the demo") as driver:
        yield "welcome", await capture_screen(driver)
        yield "login", await capture_screen(driver, "down", "enter")
    async with stub_server.serve_stub() as server:
        credential = {"RAFT_SERVER_URL": server.url, "RAFT_AGENT_CREDENTIAL": stub_server.TOKEN}
        for name, response in {
            "loading": [stub_server.HANG],
            "error": stub_server.build_response(b"<html>", 502),
        }.items():
            server.routes["/"] = [response]
            with mock.patch.dict(os.environ, credential):
                async with run_dashboard(build_live_setup(paths, None, None), size, "WATCH") as driver:
                    yield name, await capture_screen(driver)
    async with run_dashboard(
        DemoSetup(paths, "published", with_tour=True).setup, size, "Space begins"
    ) as driver:
        yield "empty", await capture_screen(driver)


async def rebuild_screenshots(directory):
    names_by_size = {
        (150, 40): ("dashboard", "diagnosis", "done", "ack", "agent"),
        (80, 24): ("hints", "webhook", "presence", "what-if", "status", "wire", "trace"),
    }
    for size, names in names_by_size.items():
        images = {name: image async for name, image in capture_panes(size, zoom=2 if size[0] > 80 else 1)}
        for name in names:
            reduce_colors(images[name]).save(directory / f"{name}.png", optimize=True)
    async for name, image in capture_other_commands((124, 20), (124, 40)):
        reduce_colors(image).save(directory / f"{name}.png", optimize=True)
    reduce_colors(build_contact_sheet([images[name] for name in ("dashboard", "reply")], 2)).save(
        directory / "narrow.png", optimize=True
    )

    async with run_busy_demo((120, 32)) as (driver, _):
        theme_images = []
        for name in sorted(set(themes.find_themes(AppPaths.for_user())) - {themes.DEFAULT_THEME}):
            driver.app.apply_theme(themes.load_theme(AppPaths.for_user(), name))
            theme_images.append(await capture_screen(driver))
    reduce_colors(build_contact_sheet(theme_images, 2)).save(directory / "themes.png", optimize=True)

    tour = DemoSetup(AppPaths.for_user(), "published", with_tour=True)
    async with run_dashboard(tour.setup, (124, 33), "Space begins") as driver:
        expected_text_by_step = {2: "answered in", 15: "asleep", 16: "Reminder", 17: "approve?"}
        frames = []
        for step in range(1, 18):
            await driver.press_keys("space")
            await driver.wait_for_text(f"{step}/17", expected_text_by_step.get(step, ""))
            await driver.pilot.pause(2)
            frames.append(reduce_colors(await capture_screen(driver)))
    frames[0].save(
        directory / "tour.gif", save_all=True, append_images=frames[1:], duration=3200, loop=0, optimize=True
    )


async def render_all_screens(directory, theme=themes.DEFAULT_THEME):
    directory = Path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    files.write_private_file(AppPaths.for_user().settings_file, f'theme = "{theme}"'.encode())
    for size in ((80, 24), (120, 35), (160, 45)):
        images = [
            image
            for source in (capture_panes, capture_empty_states, capture_other_commands)
            async for _, image in source(size)
        ]
        images_per_sheet = 9 if size[0] == 80 else 4
        for start in range(0, len(images), images_per_sheet):
            build_contact_sheet(
                images[start : start + images_per_sheet], 3 if images_per_sheet == 9 else 2
            ).save(directory / f"{theme}-{size[0]}-{start // images_per_sheet}.png")


with isolation.isolate_process():
    asyncio.run(
        render_all_screens(*sys.argv[1:]) if sys.argv[1:] else rebuild_screenshots(Path("screenshots"))
    )
