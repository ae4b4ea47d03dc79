"""Steps for the dashboard in a real pseudo-terminal."""

# A message of the demo's sample data. The dashboard has loaded once it is on screen.
DEMO_READY_TEXT = "Rotate the staging key"
# Tab moves from Cancel to the other button of a prompt, and Enter presses it.
CONFIRM_KEYS = "\t\r"


def send_and_wait(terminal, keys, *expected_texts):
    """Send `keys`, and wait until all of `expected_texts` have been written after them."""
    terminal.measure_key_latency(keys, *expected_texts)


def take_over(terminal):
    send_and_wait(terminal, "W", "Cancel")
    send_and_wait(terminal, CONFIRM_KEYS, "OPERATE")
