"""The Inbox pane: conversations or the pulled batch, and the actions that reply to mail and clear it."""
