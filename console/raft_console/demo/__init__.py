"""`demo`: the real client, connected over HTTP to an embedded sandbox that the user controls."""
