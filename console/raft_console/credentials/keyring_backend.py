"""The keyring library's backend for this machine. Importing this module selects it, which can block."""

import keyring

# The backends of keyrings.alt are insecure, so one is used only if the user has configured it.
keyring.core.init_backend(limit=lambda candidate: "keyrings.alt" not in candidate.__module__)
backend = keyring.get_keyring()
