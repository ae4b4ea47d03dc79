"""Deterministic measures of the work that a call does."""

import gc
import sys
import tracemalloc
from itertools import pairwise
from typing import NamedTuple

INPUT_SIZES = (200, 800, 3200)
# From one size to the next, linear work grows 4 times and quadratic work 16 times.
MAX_GROWTH = 6


class Work(NamedTuple):
    # Lines of Python executed, in libraries too.
    line_count: int
    # Shows copying inside C code, such as slicing and concatenation. `regex_steps` covers matching.
    allocated_bytes: int


def measure_work(function, *arguments):
    line_count = 0
    allocated_bytes = 0
    previous_bytes = 0

    def count_line(*_):
        nonlocal line_count, allocated_bytes, previous_bytes
        current_bytes, peak_bytes = tracemalloc.get_traced_memory()
        line_count += 1
        allocated_bytes += peak_bytes - previous_bytes
        previous_bytes = current_bytes
        tracemalloc.reset_peak()
        return count_line

    previous_tracer = sys.gettrace()
    gc.disable()
    tracemalloc.start()
    sys.settrace(count_line)
    try:
        function(*arguments)
    finally:
        sys.settrace(previous_tracer)
        tracemalloc.stop()
        gc.enable()
    return Work(line_count, allocated_bytes)


def has_linear_work(function, build_input):
    """A fast path for short input makes one jump in work, so only two jumps in a row count."""
    # The first call fills caches.
    function(build_input(INPUT_SIZES[0]))
    measurements = (measure_work(function, build_input(size)) for size in INPUT_SIZES)
    return any(
        large.line_count <= MAX_GROWTH * small.line_count + 200
        and large.allocated_bytes <= MAX_GROWTH * small.allocated_bytes + 20_000
        for small, large in pairwise(measurements)
    )
