"""Keyrings for child processes, which name one in PYTHON_KEYRING_BACKEND."""

import os
import shelve

from keyring.backend import KeyringBackend


class Working(KeyringBackend):
    """Stores passwords in the file that TEST_KEYRING names."""

    priority = 1

    def _open_shelf(self):
        return shelve.open(os.environ["TEST_KEYRING"])

    def get_password(self, service, username):
        with self._open_shelf() as shelf:
            return shelf.get(username)

    def set_password(self, service, username, password):
        with self._open_shelf() as shelf:
            shelf[username] = password

    def delete_password(self, service, username):
        self.set_password(service, username, None)


class Forgetful(Working):
    """Accepts a password and does not store it."""

    def set_password(self, service, username, password):
        pass
