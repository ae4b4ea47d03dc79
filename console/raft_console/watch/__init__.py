"""Keeps an `AgentState` current from Raft, the journal, the tap's record and the bridge's files. Read-only.

The transcript and the unread list pass through three stages, which `conversations` and `unread` connect:
`planner` decides what to request, `fetchers` send the requests, and `reducer` merges the results.
"""
