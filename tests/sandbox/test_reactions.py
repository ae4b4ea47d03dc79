"""Adding and removing reactions."""

from tests.sandbox.driver import get_status_and_code, with_sockets

pytestmark = with_sockets


async def request_reaction(raft, message_id, emoji="👀", method="POST"):
    return await raft.call_api(method, f"/messages/{message_id}/reactions", {"emoji": emoji})


async def test_a_reaction_shows_in_history_only_and_repeating_it_changes_nothing(raft):
    await raft.call_control("PUT", "/agent", {"displayName": "Scout the Builder"})
    post = await raft.post_message()
    replies = [(await request_reaction(raft, post["id"], emoji)).json() for emoji in ("👀", " 👀 ")]
    [message] = (await raft.get_json("/history", channel="#ops", consume="false"))["messages"]
    assert replies == [message, message]
    assert message["reactions"] == [
        {
            "emoji": "👀",
            "count": 1,
            "reactorIds": [(await raft.get_json("/"))["agentId"]],
            "reactorNames": ["Scout the Builder"],
            "reactors": [{"name": "scout", "kind": "agent"}],
        }
    ]
    [event] = (await raft.pull_batch())["events"]
    assert "reactions" not in event
    for _ in range(2):
        assert (await request_reaction(raft, post["id"], method="DELETE")).json()["reactions"] == []


async def test_only_five_reactors_are_named_but_every_id_is_listed(raft):
    post = raft.sandbox.post_message("#ops", "mei", "hello")
    for name in "abcde":
        raft.sandbox.add_reaction(post, "👀", by=name)
    [reaction] = (await request_reaction(raft, post.id)).json()["reactions"]
    assert [reactor["name"] for reactor in reaction["reactors"]] == list("abcde")
    assert reaction["reactorIds"][5] == (await raft.get_json("/"))["agentId"]


async def test_invalid_reactions_are_rejected_and_only_adding_is_rate_limited(raft):
    post = await raft.post_message()
    system_message = await raft.post_message(sender="system")
    response = await request_reaction(raft, post["id"], "a b")
    assert get_status_and_code(response) == (400, "agent_api_contract_invalid")
    response = await request_reaction(raft, system_message["id"])
    assert get_status_and_code(response) == (400, "system_message_not_reactable")
    assert (await request_reaction(raft, await raft.emit_app_event())).status_code == 404
    assert [(await request_reaction(raft, post["id"])).status_code for _ in range(58)] == [200] * 57 + [429]
    assert (await request_reaction(raft, post["id"], method="DELETE")).status_code == 200
