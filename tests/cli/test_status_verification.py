"""`status send` fetches the dot before it reports that the prediction held."""

import pytest

from tests.support.stub_server import build_response


def build_server_response(state, detail=""):
    return build_response({"agents": [{"name": "scout", "activity": state, "activityDetail": detail}]})


@pytest.mark.parametrize(
    ("server_response", "expected"),
    [
        (build_server_response("thinking"), "but the dot is thinking, not the predicted error"),
        (build_response({"error": "No."}, 403), "The dot could not be read back"),
        (build_server_response("error", "A sentence that this console has never seen."), "as predicted"),
    ],
    ids=["other-state", "unreadable", "rewritten-detail"],
)
async def test_send_compares_the_fetched_dot_with_the_prediction(stub, run_cli, server_response, expected):
    stub.routes["/activity"] = [build_response({"ok": True, "acceptedCount": 1, "rejectedCount": 0})]
    stub.routes["/server"] = [server_response]
    result = await run_cli("status", "send", "error", "--detail", "Quota exceeded", "--yes")
    output = " ".join(result.stdout.split())
    assert result.exit_code == 0
    assert expected in output
    assert ("as predicted" in output) == (expected == "as predicted")
    assert stub.get_requests("/server")
