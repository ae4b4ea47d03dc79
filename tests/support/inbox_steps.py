"""The arguments of the inbox commands that tests run in sequence, and the read position that they move."""

PULL = ("inbox", "pull", "--yes")
ACK = ("inbox", "ack", "--yes")
PEEK = ("inbox", "peek", "#ops")
DONE = ("inbox", "done", "#ops", "--yes")
DONE_CHATTER = ("inbox", "done", "--chatter", "--yes", "--json")


def get_read_seq(post):
    """Return the agent's read position in the conversation of `post`."""
    return post.channel.views["scout"].read_seq


def is_read(post):
    return get_read_seq(post) >= post.seq


def list_agent_messages(channel):
    return [post.content for post in channel.posts if post.sender == "scout"]
