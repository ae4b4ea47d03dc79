"""A frame of the dashboard as a picture. Each glyph is placed on its own cell, so Chinese keeps the grid.

It needs the fonts Fira Code, DejaVu Sans Mono, Noto Sans CJK and Noto Color Emoji.
"""

import io
import math
from html import escape

import resvg_py
from PIL import Image
from rich.cells import cell_len
from rich.console import Console
from rich.style import Style
from rich.terminal_theme import MONOKAI

CELL_WIDTH = 10
CELL_HEIGHT = 22
MARGIN = 12
_EXACT_COLOR_COUNT = 48
FONTS = "'Fira Code', 'DejaVu Sans Mono'"
# Lines and blocks are drawn, as terminals do, because a font's own leave seams between cells.
_HORIZONTAL_PATH = "M0 11.5h10"
_VERTICAL_PATH = "M5.5 0v22"
_STROKES = {
    "─": (_HORIZONTAL_PATH, 1),
    "━": (_HORIZONTAL_PATH, 3),
    "│": (_VERTICAL_PATH, 1),
    "┃": (_VERTICAL_PATH, 3),
    "▌": ("M2.5 0v22", 5),
    "╭": ("M5.5 22v-6a4.5 4.5 0 0 1 4.5-4.5", 1),
    "╮": ("M5.5 22v-6a4.5 4.5 0 0 0-4.5-4.5H0", 1),
    "╰": ("M5.5 0v7a4.5 4.5 0 0 0 4.5 4.5", 1),
    "╯": ("M5.5 0v7a4.5 4.5 0 0 1-4.5 4.5H0", 1),
    **{
        block: (f"M5 22v-{round(CELL_HEIGHT * eighths / 8)}", CELL_WIDTH)
        for eighths, block in enumerate("▁▂▃▄▅▆▇█", 1)
    },
}


def _to_hex(color, *, foreground):
    return (color or Style.parse("default").color).get_truecolor(MONOKAI, foreground).hex


def _get_font_family(character):
    if cell_len(character) == 2:
        return "'Noto Color Emoji'" if ord(character) > 0x1F000 else "'Noto Sans CJK SC'"
    return "'DejaVu Sans Mono'" if character in "▸✓✗▲●↵␛" else FONTS


def _render_glyph(character, x, y, foreground_color, style):
    opacity = f'opacity="{0.6 if style.dim else 1}"'
    if character in _STROKES:
        path, thickness = _STROKES[character]
        position = f'transform="translate({x * CELL_WIDTH} {y * CELL_HEIGHT})"'
        stroke = f'stroke="{foreground_color}" stroke-width="{thickness}"'
        return f'<path {position} d="{path}" fill="none" {stroke} {opacity}/>'
    position = f'x="{(x + cell_len(character) / 2) * CELL_WIDTH}" y="{y * CELL_HEIGHT + 16.5}"'
    font = f'font-family="{_get_font_family(character)}" font-weight="{700 if style.bold else 400}"'
    attributes = f'{font} fill="{foreground_color}" {opacity}'
    return f"<text {position} {attributes}>{escape(character)}</text>"


def render_frame(driver, zoom=1):
    columns, rows = driver.app.size
    segments = Console(width=columns, height=rows).render(driver.capture_frame())
    backgrounds = []
    glyphs = []
    x = 0
    y = 0
    for text, style, control in segments:
        if text == "\n":
            x = 0
            y += 1
        if control or text == "\n":
            continue
        style = style or Style()
        foreground_color = _to_hex(style.color, foreground=True)
        background_color = _to_hex(style.bgcolor, foreground=False)
        if style.reverse:
            foreground_color, background_color = background_color, foreground_color
        backgrounds.append((x, y, cell_len(text), background_color))
        for character in text:
            if character != " ":
                glyphs.append(_render_glyph(character, x, y, foreground_color, style))
            x += cell_len(character)
    rectangles = "".join(
        f'<rect x="{x * CELL_WIDTH}" y="{y * CELL_HEIGHT}" '
        f'width="{cells * CELL_WIDTH}" height="{CELL_HEIGHT}" fill="{fill}"/>'
        for x, y, cells, fill in backgrounds
    )
    page_color = next(fill for _, y, _, fill in backgrounds if y == 1)
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{columns * CELL_WIDTH + 2 * MARGIN}" '
        f'height="{rows * CELL_HEIGHT + 2 * MARGIN}" font-size="16.3" text-anchor="middle">'
        f'<rect width="100%" height="100%" fill="{page_color}"/>'
        f'<g transform="translate({MARGIN} {MARGIN})">{rectangles}{"".join(glyphs)}</g></svg>'
    )
    return Image.open(io.BytesIO(bytes(resvg_py.svg_to_bytes(svg_string=svg, zoom=zoom)))).convert("RGB")


def build_contact_sheet(images, column_count):
    width = images[0].width + MARGIN
    height = images[0].height + MARGIN
    row_count = math.ceil(len(images) / column_count)
    sheet = Image.new("RGB", (width * column_count - MARGIN, height * row_count - MARGIN), "#777")
    for index, image in enumerate(images):
        sheet.paste(image, (index % column_count * width, index // column_count * height))
    return sheet


def reduce_colors(image):
    """Return `image` with a palette of 256 colours, in which the most frequent ones stay exact."""
    color_counts = sorted(image.getcolors(1 << 24), reverse=True)
    exact = [channel for _, color in color_counts[:_EXACT_COLOR_COUNT] for channel in color]
    others = image.quantize(256 - _EXACT_COLOR_COUNT, Image.Quantize.MAXCOVERAGE).getpalette()
    palette = Image.new("P", (1, 1))
    palette.putpalette([*exact, *others][:768])
    return image.quantize(palette=palette, dither=Image.Dither.NONE)
