"""HTTP to Raft: the API, the hint stream, and the access policy that every request has to pass."""
