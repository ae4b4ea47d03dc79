"""How the settings file and the saved preferences set the dashboard's keys, times and theme."""

import pytest

from raft_console.cli.dashboard import build_live_setup
from raft_console.errors import RefusedError
from raft_console.ui import preferences, themes
from raft_console.ui.app import ConsoleApp
from tests.support.polling import wait_until


def create_app(paths):
    """Create the app as the next start would, without running it."""
    return ConsoleApp(build_live_setup(paths, None, None))


def write_theme(paths, name, text):
    paths.themes_directory.mkdir(parents=True, exist_ok=True)
    (paths.themes_directory / f"{name}.toml").write_text(text)


@pytest.mark.parametrize(
    ("settings_text", "error_pattern"),
    [
        ('times = "noon"', "times: it cannot be 'noon'. It is one of local, relative, utc."),
        ("colour = 1", "there is no key `colour`. The keys are theme, times, bell"),
        ("Expected = 1", "there is no key `Expected`"),
        ('bell = "no"', "bell: expected true or false, got text in quotes"),
        ("journal_days = 0", "journal_days: expected a whole number >= 1"),
        ("\ntheme = oops", "line 2.* not TOML: 'theme = oops'"),
        ('theme =\xa0"raft-light"', r"theme =\\xa0"),
        ('[keys]\n"inbox.akc" = "a"', "no action “inbox.akc”"),
        ('[keys]\ninbox.ack = "ctrl-p"', "“ctrl-p” is not a key"),
        ('[keys]\ninbox.ack = "q"', "q would be both"),
    ],
)
def test_an_invalid_setting_is_named_in_the_error(paths, write_settings, settings_text, error_pattern):
    write_settings(settings_text)
    with pytest.raises(RefusedError, match=error_pattern):
        create_app(paths)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_keys_and_times_follow_the_settings(sandbox, write_settings, open_dashboard, encoding):
    write_settings('times = "utc"\n\n[keys]\n"app.help" = "H"\n', encoding)
    async with open_dashboard() as driver:
        await driver.wait_for_text("H help", " UTC")
        await driver.press_keys("H")
        await driver.wait_for_text("Help: Inbox", "Looking here marks nothing read")


async def test_the_keys_of_a_dialog_can_be_remapped(sandbox, write_settings, open_dashboard):
    write_settings('[keys]\ndialog.close = "f2"\ndetails.copy = "c"')
    async with open_dashboard() as driver:
        await driver.press_keys("D", "escape", "c")
        await driver.wait_for_text("c copy", "f2 close", "Copied the text")
        await driver.press_keys("f2")
        await driver.wait_until_hidden("f2 close")


async def test_a_configured_key_overrides_another_actions_default(
    write_settings, post_message, open_dashboard
):
    write_settings('[keys]\n"app.zoom" = "space"\n"inbox.raw" = "*"\n"inbox.trace" = "c"')
    post_message()
    async with open_dashboard(ready_text="1 unread") as driver:
        await driver.press_keys("space")
        await driver.wait_until_hidden("1 Hints ─")
        await driver.run_palette_command("inbox.mark ")
        await driver.wait_for_text("1 marked")


async def test_the_time_style_is_saved_until_the_setting_changes(
    sandbox, paths, write_settings, open_dashboard
):
    async with open_dashboard() as driver:
        await driver.run_palette_command("show times")
        await driver.wait_for_text("Times are UTC")
    assert create_app(paths).time_formatter.style == "utc"
    write_settings('times = "relative"')
    assert create_app(paths).time_formatter.style == "relative"


async def test_the_theme_picker_previews_each_theme_reports_an_invalid_one_and_saves_the_choice(
    sandbox, paths, write_settings, open_dashboard
):
    write_settings("")
    built_in_themes = themes.find_themes(paths)
    assert set(built_in_themes) == {"raft-dark", "raft-light", "high-contrast", "colour-blind", "terminal"}
    write_theme(paths, "mine", built_in_themes["raft-dark"].read_text().replace("#4fd2f2", "bluish"))
    async with open_dashboard() as driver:
        await driver.run_palette_command("choose a theme")
        await driver.wait_for_text("raft-light")
        previewed_names = {driver.app.compiled_theme.name}
        for _ in range(4):
            await driver.press_keys("down")
            previewed_names.add(driver.app.theme)
        assert previewed_names == set(built_in_themes)

        await driver.press_keys("down", "enter")
        await driver.wait_for_text("“bluish”")
        assert driver.app.theme == "raft-dark"

        await driver.run_palette_command("choose a theme")
        await driver.wait_for_text("raft-light")
        await driver.press_keys(*"light", "enter")
        await wait_until(paths.preferences_file.exists)
    assert create_app(paths).theme == "raft-light"


async def test_an_invalid_configured_theme_falls_back_to_the_saved_one(
    sandbox, paths, write_settings, open_dashboard
):
    preferences.save_preference(paths, "theme", "raft-light", "raft-dark")
    write_settings('theme = "mine"')
    write_theme(paths, "mine", '[colors]\ntext = "#ffffff"')
    async with open_dashboard() as driver:
        await driver.wait_for_text("mine.toml", "lacks")
        assert driver.app.theme == "raft-light"
