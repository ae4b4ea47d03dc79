"""Pure analysis of the calls that the tap or the sandbox recorded."""
