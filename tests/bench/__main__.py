"""`make bench`, or `python -m tests.bench NAME…` for some of it. Prints a Markdown table."""

import sys

from tests.bench import fleet, high_latency, scaling, start, stream, tap

PARTS = {
    "start": start.measure_startup,
    "latency": stream.measure_latency,
    "rate": stream.measure_rate,
    "keys": stream.measure_keys,
    "memory": stream.measure_memory,
    "idle": stream.measure_idle,
    "large": scaling.measure_scaling,
    "far": high_latency.measure_round_trips,
    "triage": high_latency.measure_bulk_mark_read,
    "tap": tap.measure_tap,
    "fleet": fleet.measure_fleet,
}

if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"Unknown: {', '.join(unknown)}. The parts are {', '.join(PARTS)}.")
print("| Measure | Figure | Goal | |\n|---|---|---|---|")
for name in sys.argv[1:] or PARTS:
    PARTS[name]()
