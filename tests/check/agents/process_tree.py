"""Starts a child and an orphan in a new session, then runs its arguments. Appends all four pids to ./pids."""

import os
import subprocess
import sys
from pathlib import Path

SLEEP_COMMAND = [sys.executable, "-c", "import time; time.sleep(300)"]
START_ORPHAN_SCRIPT = f"""
import subprocess
print(subprocess.Popen({SLEEP_COMMAND}, start_new_session=True, stdout=subprocess.DEVNULL).pid)
"""

child = subprocess.Popen(SLEEP_COMMAND, env={"SYSTEMROOT": os.environ.get("SYSTEMROOT", "")})
orphan_pid = int(subprocess.check_output([sys.executable, "-c", START_ORPHAN_SCRIPT]))
agent = subprocess.Popen(sys.argv[1:])
with Path("pids").open("a") as pid_file:
    print(os.getpid(), child.pid, orphan_pid, agent.pid, file=pid_file)
agent.wait()
