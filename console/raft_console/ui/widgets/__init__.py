"""The widgets that panes and dialogs are built from."""
