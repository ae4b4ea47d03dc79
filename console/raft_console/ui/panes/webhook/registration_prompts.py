"""The forms and prompts that precede a change to the agent's only webhook registration."""

from collections.abc import Sequence
from functools import partial

from raft_console.protocol import push
from raft_console.secret import Secret
from raft_console.ui.backends import WebhookBackend
from raft_console.ui.base import BaseConsole
lazy from raft_console.diagnosis.push import describe_registration_change
lazy from raft_console.ui import dialogs


async def register_receiver(console: BaseConsole, backend: WebhookBackend) -> None:
    """Start the built-in receiver on any free port, and register its URL."""
    url = await backend.start_listening(port=0)
    if await _confirm_registration(console, backend, url):
        await backend.register_receiver()


async def register_webhook(console: BaseConsole, backend: WebhookBackend, default_url: str = "") -> None:
    """Ask for a URL and an optional secret, and register them."""
    fields = [dialogs.FormField("url", default_url), dialogs.FormField("secret")]
    note = "Leave the secret empty to have one generated."
    validate_values = partial(_validate_form, backend)
    values = await dialogs.prompt_fields(console, "Register a webhook", fields, note, validate_values)
    if values:
        url, secret_text = (value.strip() for value in values)
        await _confirm_and_register(console, backend, url, Secret(secret_text) if secret_text else None)


def _validate_form(backend: WebhookBackend, values: Sequence[str]) -> str:
    """Raise RefusedError for an invalid URL. Return an error message for an invalid secret, or else ""."""
    url, secret_text = values
    backend.validate_url(url)
    if not secret_text.strip():
        return ""
    return push.validate_secret(secret_text.strip()) or ""


async def enable_webhook(console: BaseConsole, backend: WebhookBackend) -> None:
    """Register the current URL again, which is the only way to enable a disabled webhook."""
    registration = console.state.registration
    url = (registration.url or "") if registration else ""
    if secret := await backend.load_secret():
        await _confirm_and_register(console, backend, url, secret)
    else:
        await register_webhook(console, backend, url)


async def unregister_webhook(console: BaseConsole, backend: WebhookBackend) -> None:
    # Refresh the state, so that the prompt names the current URL.
    await backend.fetch_is_registered()
    consequence = describe_registration_change(console.state.registration, None)
    if await dialogs.confirm_action(console, "Unregister the webhook", consequence, "Unregister"):
        await backend.unregister_webhook()


async def _confirm_registration(console: BaseConsole, backend: WebhookBackend, url: str) -> bool:
    """Return whether to register `url`. Only a temporary session with no webhook skips the prompt."""
    is_registered = await backend.fetch_is_registered()
    if not (is_registered or console.setup.is_persistent):
        return True
    consequence = describe_registration_change(console.state.registration, url)
    return await dialogs.confirm_action(console, "Register a webhook", consequence, "Register")


async def _confirm_and_register(
    console: BaseConsole, backend: WebhookBackend, url: str, secret: Secret | None
) -> None:
    """If `secret` is None, a new one is generated after the confirmation."""
    if not await _confirm_registration(console, backend, url):
        return
    is_in_keyring = False
    if secret is None:
        secret, is_in_keyring = await backend.generate_secret(partial(dialogs.show_secret, console))
    await backend.register_webhook(url, secret)
    console.show_notification("Registered. Its secret is in the keyring." if is_in_keyring else "Registered.")
