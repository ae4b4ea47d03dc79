"""The handlers of the Agent API. `table` maps each route to one, and `call` defines its argument."""
