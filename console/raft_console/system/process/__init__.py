"""Starting child processes, under one of three policies.

- `captured`: a short command whose output is the result, such as a brain, a hook or a token command.
- `supervised`: an agent that `dev` or `check` stops and starts again.
- `transparent`: the tap's command, which must behave as if the tap were not its parent.
"""
