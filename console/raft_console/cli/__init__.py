"""The command-line interface: arguments in, text or JSON out. `main` lists the commands."""
