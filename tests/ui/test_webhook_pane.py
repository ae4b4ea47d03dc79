"""The Webhook pane: registration, the built-in receiver, and test notices."""

import os

from starlette.responses import Response

from tests.support import receivers
from tests.support.custom_receiver import serve_custom_receiver
from tests.support.polling import wait_until
from tests.support.stub_server import build_response


async def test_the_built_in_receiver_gets_notices_and_can_trigger_an_auto_disable(
    sandbox, post_message, open_in_operate
):
    async with open_in_operate() as driver:
        await driver.wait_for_text("not registered")
        await driver.press_keys("3", "b")
        await driver.confirm_prompt("Raft will push")
        await driver.wait_for_text("enabled")
        await driver.press_keys("4")
        await driver.wait_for_text("webhook alone")

        await driver.press_keys("3")
        post_message()
        await driver.wait_for_text("✓ #ops")
        await driver.press_keys("r")
        await driver.wait_for_text("Resend")
        await driver.press_keys("enter")
        await driver.wait_for_text("It answered 200")

        await driver.press_keys("a", *"404", "enter")
        await driver.wait_for_text("answers 404")
        post_message()
        await driver.wait_for_text("failing", "http_404", "tries again in")
        await sandbox.scheduler.advance_clock(25)
        await driver.wait_for_text("✗ push disabled")

        await driver.press_keys("a", "enter", "E")
        await driver.confirm_prompt("This replaces")
        await wait_until(lambda: sandbox.webhook.status.enabled)
        await driver.press_keys("X")
        await driver.confirm_prompt("Unregister")
        await driver.wait_for_text("not registered")


async def test_the_registration_form_validates_input_and_shows_a_generated_secret_once(
    sandbox, open_in_operate
):
    async with open_in_operate() as driver:
        await driver.wait_for_text("not registered")
        await driver.press_keys("3", "e")
        await driver.paste_text("https://10.1.2.3/")
        await driver.wait_for_text("only to public addresses")
        await driver.press_keys("ctrl+u")
        await driver.paste_text("https://hooks.invalid/in")
        await driver.press_keys("tab", *"abc")
        await driver.wait_for_text("needs 64 characters; this has 3")

        await driver.press_keys("ctrl+u", "enter")
        await driver.confirm_prompt("https://hooks.invalid/in")
        await driver.wait_for_text("only time")
        screen_with_secret = driver.screen
        await driver.press_keys("escape")
        await driver.wait_for_text("Registered.")
        assert driver.session.signing_secret.current_secret.reveal() in screen_with_secret

        await driver.press_keys("6", "/", *"PUT", "enter")
        await driver.wait_for_text("writes")
        await driver.press_keys("enter")
        await driver.wait_for_text('"secret": "[secret]"')


async def test_listening_does_not_generate_a_secret_that_enabling_would_register(
    stub, write_settings, open_in_operate
):
    write_settings("receiver_port = 0")
    stub.routes["/push-webhook"] = [build_response({"registered": True, "url": "https://hooks.invalid/"})]
    async with open_in_operate(ready_text="disabled") as driver:
        await driver.press_keys("3", "l")
        await driver.wait_for_text("No secret is known")
        await driver.press_keys("E")
        await driver.wait_for_text("Leave the secret empty")


async def test_opening_the_pane_shows_another_sessions_registration_and_offers_to_test_its_url(
    open_session, open_dashboard
):
    other_session = await open_session()
    other_session.mode_control.allow_writes()
    os.environ["RAFT_WEBHOOK_SECRET"] = "0123456789abcdef" * 4
    async with open_dashboard(ready_text="not registered") as driver:
        await driver.press_keys("3", "s")
        await driver.wait_for_text("Send test notices to ─")
        assert driver.app.focused.value == ""
        await driver.press_keys("escape", "2")

        await other_session.registrar.register_receiver()
        # The pane fetches the registration again only if its copy is a few seconds old.
        driver.session.clock.shift(6)
        await driver.press_keys("3")
        await driver.wait_for_text("enabled")
        await driver.press_keys("s")
        await driver.wait_for_text("Send test notices to ─")
        assert driver.app.focused.value == other_session.state.receiver_url


async def test_a_receivers_response_is_shown_literally_with_the_secret_redacted(sandbox, open_dashboard):
    os.environ["RAFT_WEBHOOK_SECRET"] = receivers.SECRET
    error_response = Response(f"[/bold] KeyError: {receivers.SECRET}", 500)
    handler = receivers.build_verifying_handler(lambda _notice: error_response)
    async with serve_custom_receiver(handler) as url, open_dashboard() as driver:
        await driver.wait_for_text("not registered")
        await driver.press_keys("3", "s")
        await driver.wait_for_text("Send test notices to")
        await driver.paste_text(url)
        await driver.press_keys("enter")
        await driver.wait_for_text("own code failed", "| [/bold] KeyError: [secret]", "✓ missing_signature")
