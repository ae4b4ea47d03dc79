"""The base classes of expected errors. Each has a message, advice and an exit code."""

from typing import ClassVar


class ConsoleError(Exception):
    """An error that is shown without a traceback. `advice` tells the user what to do next."""

    exit_code: ClassVar[int] = 1

    def __init__(self, message: str, advice: str = "") -> None:
        super().__init__(f"{message} {advice}".strip())
        self.message = message
        self.advice = advice


class RefusedError(ConsoleError):
    """The console refused an operation: invalid input, the wrong mode, or no consent."""

    exit_code = 2


class CredentialRejectedError(ConsoleError):
    """The server does not accept the agent's credential."""

    exit_code = 3


class NoResponseError(ConsoleError):
    """No usable response arrived, so the request may or may not have been applied."""

    exit_code = 4


def build_spawn_error(program: str, error: OSError) -> RefusedError:
    return RefusedError(
        f"Cannot run {program!r}: {error.strerror}.",
        "After --, give the program and its arguments as separate words.",
    )
