"""The dashboard's panes, each in its own module or package. Panes do not import each other."""
