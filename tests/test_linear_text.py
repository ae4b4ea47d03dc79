"""Each function that reads remote text does work in proportion to the text's length."""

import random
from functools import partial

import pytest
from rich.console import Console

from raft_console.ui import markdown
from raft_console.ui.render_tracker import MessageRow, RenderTracker
from raft_console.ui.wrapping import wrap_text_in_chunks
from tests.support.text_readers import TEXT_READERS
from tests.support.work import has_linear_work

TOKENS = [*'|\n *_`~[](){}>#-"\\:,@.a1\t\x1b研\u200d', "```", "@scout", "sk_agent_", "http://", "ok "]
# A text is each unit of its pattern repeated, so that one dimension can multiply another.
ADVERSARIAL_PATTERNS = [("|", "\n|"), ("|a", "\n|-"), ("> ", "a "), ("[", "]"), ("`a` ",), ("{}\n",), ("\n",)]


def generate_patterns(seed, count):
    generator = random.Random(seed)
    yield from ADVERSARIAL_PATTERNS
    for _ in range(count):
        unit_lengths = [generator.randint(1, 3) for _ in range(generator.randint(1, 2))]
        yield tuple("".join(generator.choices(TOKENS, k=length)) for length in unit_lengths)


def build_text(text_pattern, length):
    return "".join(unit * (length // len(text_pattern) // len(unit)) for unit in text_pattern)


@pytest.mark.parametrize("name", TEXT_READERS)
def test_reading_is_linear(name):
    for text_pattern in generate_patterns(seed=name, count=8):
        assert has_linear_work(TEXT_READERS[name], partial(build_text, text_pattern)), text_pattern


def test_wrapping_is_linear():
    console = Console()

    def wrap_message(content):
        for block in markdown.render_markdown.__wrapped__(content):
            text = block.value if isinstance(block, tuple) else block
            list(wrap_text_in_chunks(text, lambda chunk: list(chunk.wrap(console, 10)), chunk_length=40))

    for text_pattern in generate_patterns(seed=0, count=2):
        assert has_linear_work(wrap_message, partial(build_text, text_pattern)), text_pattern


def test_recording_the_drawn_rows_of_a_message_is_linear():
    def draw_rows(row_count):
        drawn = RenderTracker()
        for number in range(row_count):
            drawn.record_row(MessageRow("id", "wording", number, row_count, 80))
        assert drawn.fully_rendered == {"id": "wording"}

    assert has_linear_work(draw_rows, lambda size: size)


def test_quadratic_copying_in_c_code_is_detected():
    def consume_text(text):
        while text:
            text = text[1:]

    assert not has_linear_work(consume_text, lambda size: "a" * size)
