"""`dev`: runs the user's agent on a sandbox, with a chat to write to it and its requests annotated."""
