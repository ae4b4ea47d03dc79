"""Loads TOML themes, both the built-in ones and the user's own."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import asdict
from rich.color import Color as RichColor
from rich.style import Style
from textual.color import Color, ColorParseError
from textual.theme import Theme

from raft_console.errors import RefusedError
from raft_console.settings import read_toml
from raft_console.system.paths import AppPaths

DEFAULT_THEME = "raft-dark"
_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_WHEEL_THEMES_DIRECTORY = _PACKAGE_DIRECTORY / "themes"
_CHECKOUT_THEMES_DIRECTORY = _PACKAGE_DIRECTORY.parents[1] / "themes"
_BUILT_IN_DIRECTORY = (
    _WHEEL_THEMES_DIRECTORY if _WHEEL_THEMES_DIRECTORY.is_dir() else _CHECKOUT_THEMES_DIRECTORY
)


class _Colors(Struct, forbid_unknown_fields=True):
    """The [colors] table of a theme file."""

    background: str
    surface: str
    selection: str
    border: str
    text: str
    muted: str
    accent: str
    good: str
    warning: str
    error: str


class _DotColors(Struct, forbid_unknown_fields=True):
    """The [dot] table of a theme file. The defaults are Raft's own colours."""

    online: str = "#a9d877"
    busy: str = "#ffd440"
    error: str = "#f8a16f"
    offline: str = "#27ccf3"


class _ThemeFile(Struct, forbid_unknown_fields=True):
    """The contents of a theme file."""

    colors: _Colors
    dark: bool = True
    dot: _DotColors = field(default_factory=_DotColors)

    @property
    def is_ansi(self) -> bool:
        """Whether the theme uses the terminal's own palette."""
        return self.colors.background.startswith("ansi_")

    @property
    def color_by_name(self) -> dict[str, str]:
        return asdict(self.colors) | {f"dot-{state}": color for state, color in asdict(self.dot).items()}


class CompiledTheme:
    """A theme in two forms: `theme` for Textual's stylesheets, and `styles` for `styled_text`'s names."""

    def __init__(self, path: Path) -> None:
        theme_file = read_toml(path, _ThemeFile)
        self.name = path.stem
        self.styles = _build_styles(theme_file, _parse_colors(theme_file, path))
        self.theme = _build_textual_theme(self.name, theme_file)

    def combine_styles(self, base_style: Style, style_names: str) -> Style:
        """Return `base_style` overlaid with each of the space-separated `style_names`."""
        return Style.combine([base_style, *(self.styles[name] for name in style_names.split())])


def _parse_colors(theme_file: _ThemeFile, path: Path) -> dict[str, RichColor]:
    colors = {}
    for name, color in theme_file.color_by_name.items():
        try:
            colors[name] = Color.parse(color).rich_color
        except ColorParseError:
            raise RefusedError(
                f"{path}: {name} = “{color}” is not a colour.", "Write it as #rrggbb."
            ) from None
    return colors


def _build_styles(theme_file: _ThemeFile, colors: Mapping[str, RichColor]) -> dict[str, Style]:
    styles = {name: Style(color=color) for name, color in colors.items()} | {
        "strong": Style(bold=True),
        "italic": Style(italic=True),
        "struck": Style(strike=True),
        "code": Style(color=colors["good"]),
        "key": Style(color=colors["accent"], bold=True),
        "selected": Style(bgcolor=colors["selection"], bold=True if theme_file.is_ansi else None),
        "badge": Style(reverse=True, bold=True),
    }
    if theme_file.colors.muted == theme_file.colors.text:
        styles["muted"] = Style(dim=True)
    return styles


def _build_textual_theme(name: str, theme_file: _ThemeFile) -> Theme:
    variables = {f"raft-{color_name}": color for color_name, color in theme_file.color_by_name.items()}
    if theme_file.is_ansi:
        variables |= {"ansi-background": "ansi_black", "ansi-foreground": "ansi_white"}
    colors = theme_file.colors
    return Theme(
        name,
        primary=colors.accent,
        warning=colors.warning,
        error=colors.error,
        success=colors.good,
        foreground=colors.text,
        background=colors.background,
        surface=colors.surface,
        panel=colors.surface,
        dark=theme_file.dark,
        ansi=theme_file.is_ansi,
        variables=variables,
    )


def find_themes(paths: AppPaths) -> dict[str, Path]:
    """Return each theme's file by name. A user's theme replaces a built-in one of the same name."""
    return {
        path.stem: path
        for directory in (_BUILT_IN_DIRECTORY, paths.themes_directory)
        for path in sorted(directory.glob("*.toml"))
    }


def load_theme(paths: AppPaths, name: str) -> CompiledTheme:
    path_by_name = find_themes(paths)
    if name not in path_by_name:
        raise RefusedError(f"There is no theme named {name}.", f"There are {', '.join(path_by_name)}.")
    return CompiledTheme(path_by_name[name])


def load_first_valid_theme(paths: AppPaths, names: Iterable[str]) -> tuple[CompiledTheme, str]:
    """Return the first of `names` that loads, or else the default, and the first error message or ""."""
    first_error = ""
    for name in names:
        try:
            return load_theme(paths, name), first_error
        except RefusedError as error:
            first_error = first_error or str(error)
    return CompiledTheme(_BUILT_IN_DIRECTORY / f"{DEFAULT_THEME}.toml"), first_error
