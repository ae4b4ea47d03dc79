"""The dialogs. Each is imported when a dialog is first opened, so that none delays the first frame."""
