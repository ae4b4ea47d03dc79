"""Reads what the demo's agent has posted."""


def list_agent_posts(demo, conversation_name):
    """Return the text of each post by the agent in `conversation_name` and in its threads."""
    channels = demo.controller.sandbox.workspace.channels.values()
    posts = [*channel.posts for channel in channels if channel.target.name == conversation_name]
    return [post.content for post in posts if post.sender == "scout"]
