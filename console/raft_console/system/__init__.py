"""Interfaces to the operating system: files, locks, processes, signals, sockets, threads and time."""
