"""Text that would do harm if the dashboard interpreted it."""

# Malformed markup, a click action, "clear screen", a clipboard write (OSC 52), and a right-to-left override.
HOSTILE_TEXT = "[/ [infra] up [@click=app.quit]x \x1b[2J\x1b]52;c;eA==\x07\u202e"
