"""The paths of the stylesheets, each of which is beside its widget."""

from pathlib import Path, PurePath

_UI_DIRECTORY = Path(__file__).parent
# These are parsed when a dialog is first opened, so that they do not delay the first frame.
DIALOG_STYLESHEETS = (_UI_DIRECTORY / "screens" / "dialog.tcss", _UI_DIRECTORY / "fleet_table.tcss")
DASHBOARD_STYLESHEETS: list[str | PurePath] = [
    path for path in sorted(_UI_DIRECTORY.rglob("*.tcss")) if path not in DIALOG_STYLESHEETS
]
