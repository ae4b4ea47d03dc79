"""One test for each use of Textual's private API, so that an upgrade that breaks one names it."""

import ast
import importlib
import inspect
import io
import pkgutil
from unittest import mock

import pytest
from textual.binding import Binding
from textual.dom import DOMNode
from textual.drivers import linux_driver

from raft_console import ui
from raft_console.ui.textual_patches import PatchedApp, patch_terminal_driver


class ClosedTerminal(io.StringIO):
    def write(self, text):
        raise OSError("write to a closed terminal")

    def flush(self):
        raise OSError("flush of a closed terminal")


@pytest.fixture
def driver_module():
    patch_terminal_driver()
    return linux_driver


async def test_has_notifications_is_true_only_while_there_is_a_toast():
    app = PatchedApp()
    async with app.run_test(notifications=True) as pilot:
        assert not app.has_notifications
        app.notify("saved")
        await pilot.pause()
        assert app.has_notifications
        app.clear_notifications()
        assert not app.has_notifications


async def test_replace_bindings_removes_the_default_ones():
    app = PatchedApp()
    app.replace_bindings([Binding("x", "quit")])
    async with app.run_test():
        assert "x" in app.active_bindings
        assert "ctrl+q" not in app.active_bindings


async def test_set_terminal_title_writes_a_sanitized_osc_sequence():
    app = PatchedApp()
    async with app.run_test():
        with (
            mock.patch.object(PatchedApp, "is_headless", False),
            mock.patch("textual.drivers.headless_driver.HeadlessDriver.write") as write,
        ):
            app.set_terminal_title("scout\x1b[2J")
    write.assert_called_once_with("\x1b]2;scout␛[2J\x07")


async def crash_app(app):
    def raise_error():
        local_value = "eulav-lacol"[::-1]
        raise RuntimeError(f"failed after {len(local_value)} characters")

    async with app.run_test():
        try:
            raise_error()
        except RuntimeError as error:
            app.report_crash(error)


async def test_report_crash_exits_with_code_1():
    app = PatchedApp()
    with pytest.raises(RuntimeError, match="failed after"):
        await crash_app(app)
    assert app.return_code == 1


async def test_the_crash_report_has_no_local_variables(capfd):
    with pytest.raises(RuntimeError, match="failed after"):
        await crash_app(PatchedApp())
    report = capfd.readouterr().err
    assert "RuntimeError: failed after 11 characters" in report
    assert "local-value" not in report


@pytest.mark.parametrize(
    "name",
    [
        "KITTY_REPORT_ALL_KEYS",
        "KITTY_REPORT_ASSOCIATED_TEXT",
        "getincrementaldecoder",
        "WriterThread",
        "Thread",
    ],
)
def test_the_driver_reads_each_patched_global(name):
    driver_class = ast.parse(inspect.getsource(linux_driver.LinuxDriver))
    assert name in {node.id for node in ast.walk(driver_class) if isinstance(node, ast.Name)}


def test_the_kitty_flags_that_encode_typed_text_are_off(driver_module):
    assert driver_module.KITTY_REPORT_ALL_KEYS == 0
    assert driver_module.KITTY_REPORT_ASSOCIATED_TEXT == 0


@pytest.mark.parametrize(("data", "expected"), [(b"a\xffb", "a\ufffdb"), (b"\x1b[32;;20320:22909u", "你好")])
def test_the_decoder_replaces_invalid_bytes_and_expands_phrases(driver_module, data, expected):
    decoder = driver_module.getincrementaldecoder("utf-8")()
    assert decoder.decode(data) == expected


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_the_writer_thread_survives_a_closed_terminal(driver_module):
    writer = driver_module.WriterThread(ClosedTerminal())
    writer.start()
    writer.write("frame")
    writer.flush()
    assert writer.is_alive()
    writer.stop()


def test_the_input_thread_is_a_daemon(driver_module):
    assert driver_module.Thread().daemon


def get_private_names(cls):
    """Return the private methods, class attributes and instance attributes that `cls` itself defines."""
    names = {*vars(cls), *getattr(cls, "__static_attributes__", ())}
    return {name for name in names if name.startswith("_") and not name.startswith("__")}


def iter_widget_classes():
    for module_info in pkgutil.walk_packages(ui.__path__, f"{ui.__name__}."):
        module = importlib.import_module(module_info.name)
        for _, cls in inspect.getmembers(module, inspect.isclass):
            if cls.__module__ == module.__name__ and issubclass(cls, DOMNode) and cls is not PatchedApp:
                yield cls


def test_no_other_class_overrides_a_private_name_of_textual():
    overridden_names = set()
    for cls in iter_widget_classes():
        # Textual also sets private attributes on each subclass, so only names in the source count.
        source = inspect.getsource(cls)
        own_names = {name for name in get_private_names(cls) if name in source}
        textual_bases = [base for base in cls.__mro__ if base.__module__.startswith("textual.")]
        textual_names = {*get_private_names(base) for base in textual_bases}
        overridden_names |= {f"{cls.__name__}.{name}" for name in own_names & textual_names}
    assert overridden_names == set()
