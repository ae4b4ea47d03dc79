"""The watchdog process: once its stdin closes, it kills a process tree and deletes directories.

argv[1] is the tree's marker variable. Each line of stdin is a JSON object with `root_pid` or `directory`.
"""

import json
import shutil
import signal
import sys

from raft_console.system.process.tree import ProcessTree


def main() -> None:
    # A service manager signals every process of a service, and this one must be the last to exit.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tree = ProcessTree(sys.argv[1])
    directories = []
    for line in sys.stdin.buffer:
        match json.loads(line):
            case {"root_pid": pid}:
                tree.set_root(pid)
            case {"directory": directory}:
                directories.append(directory)
    tree.kill()
    for directory in directories:
        shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    main()
