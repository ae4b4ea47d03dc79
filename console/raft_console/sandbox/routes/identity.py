"""`/`, `/context` and `/server`, which describe the calling agent and its workspace."""

from raft_console.protocol import presence
from raft_console.protocol.json_codec import Json
from raft_console.sandbox.agent import SandboxAgent
from raft_console.sandbox.mailbox import OWNER_NAME
from raft_console.sandbox.routes.call import RouteCall

_ROLE_FIELDS = frozendict(
    serverRole="member", serverCapabilities={"joinPublicChannels": True, "manageBilling": False}
)


async def get_whoami(call: RouteCall) -> Json:
    agent = call.agent
    return {
        "agentId": agent.id,
        "agentName": agent.name,
        "agentDisplayName": agent.display_name,
        "serverId": call.workspace.id,
        **_ROLE_FIELDS,
        "credentialId": call.key.id,
        "scopes": call.key.scopes,
    }


async def get_context(call: RouteCall) -> Json:
    agent = call.agent
    prompt = {"audience": "self-hosted-runner", "text": "You are in a local sandbox of Raft."}
    return {
        "agent": {
            "id": agent.id,
            "name": agent.name,
            "displayName": agent.display_name,
            "description": None,
            "runtime": "external" if agent.external else "managed",
            "external": agent.external,
            "assistantOf": None,
            "serverRole": "member",
        },
        "server": {"id": call.workspace.id, "slug": call.workspace.slug, "name": call.workspace.slug.title()},
        "credential": {"capabilities": call.key.scopes},
        "sandbox": True,
        "prompt": prompt if agent.external else None,
        "features": {"reminderApp": False, "vaultApp": False, "enabledApps": []},
    }


async def get_server(call: RouteCall) -> Json:
    workspace = call.workspace
    channels = [channel for channel in workspace.channels.values() if channel.target.kind == "channel"]
    human_names = sorted(member.name for member in workspace.members.values() if member.kind == "human")
    return {
        "runtimeContext": {"agentId": call.agent.id, "serverId": workspace.id},
        **_ROLE_FIELDS,
        "channels": [
            {
                "id": channel.id,
                "name": channel.target.name,
                "type": "channel",
                "joined": call.agent.has_joined(channel),
            }
            for channel in channels
        ],
        "archivedChannelCount": 0,
        "agents": [_serialize_agent(mailbox.agent, call.now) for mailbox in workspace.mailboxes.values()],
        "humans": [
            {"name": name, "description": None, "role": "owner" if name == OWNER_NAME else "member"}
            for name in human_names
        ],
    }


def _serialize_agent(agent: SandboxAgent, now: float) -> Json:
    state, detail = presence.get_served_status(agent.activity, now, agent.rules)
    return {
        "name": agent.name,
        "status": "active",
        "activity": state,
        "activityDetail": detail,
        "description": None,
        "role": "member",
    }
