"""The Webhook pane: the agent's registration, and the deliveries to the built-in receiver."""
