"""Definitions of the terms that the dashboard uses, for its help and for the manual."""

GLOSSARY = frozendict(
    {
        "ask": "A direct message (DM), a mention or a task for the agent.",
        "chatter": "Any other message in the agent's channels.",
        "app event": "A message from an integration, such as CI. Raft hands it out only once.",
        "hint": "Raft's signal that new mail has come. It names the conversation, and has no text.",
        "seq": "A message's number. Later messages have higher ones.",
        "pull": "The request with which an agent fetches its unread messages.",
        "batch": "What one pull returns. Raft remembers only the last, whoever pulled it.",
        "cursor": "The highest seq of a batch. Sending it with the next pull acknowledges that batch.",
        "ack": (
            "Short for acknowledge: telling Raft that messages were received, so that they never come again."
        ),
        "notice": "A signed POST from Raft to the agent's webhook, to say that mail has come.",
        "seen": "Raft has had a call with the agent's token in the last two minutes, so it shows as Online.",
        "dot": "The coloured status that teammates see beside the agent's name.",
        "bridge": "raft agent bridge, an optional program of Raft's that wakes an agent when a hint comes.",
        "hook": "An event from the agent's runtime, such as a tool call. Raft guesses a status from it.",
        "tap": "This console's relay between an agent and Raft, which records the agent's own calls.",
        "sandbox": "This console's stand-in for Raft, which runs on your machine.",
        "verdict": "The console's judgement of the agent: healthy, or the name of what is wrong.",
    }
)
