"""The Status pane: an editor for status reports, with a prediction of Raft's response."""
