"""Every agent in the tests of `check` gets the same result through the tap as without it."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.bench.measurement import create_scratch_environment
from tests.check import agent_variants
from tests.support.isolation import COMMAND


def iter_cases():
    for name in agent_variants.AGENT_VARIANTS:
        arguments = agent_variants.build_arguments(name)
        separator_index = arguments.index("--")
        yield (
            name or "careful",
            [f"--timeout={agent_variants.TIMEOUT_SECONDS}", *arguments[:separator_index]],
            arguments[separator_index + 1 :],
        )


def run_check(options, command, environment):
    process = subprocess.run(
        [COMMAND, "check", "--json", *options, "--", *command], env=environment, capture_output=True
    )
    return process.returncode, {
        scenario["name"]: (scenario["outcome"], [finding["cause"] for finding in scenario["findings"]])
        for scenario in json.loads(process.stdout)["scenarios"]
    }


def compare_runs(case):
    name, options, command = case
    with create_scratch_environment() as (directory, environment):
        # `check` gives the tap a profile of the sandbox. The tap's own files go where they can be searched.
        tap = ["env", f"RAFT_CONSOLE_HOME={directory / 'tap'}", COMMAND, "tap", "--quiet", "--"]
        direct = run_check(options, command, environment)
        tapped = run_check(options, [*tap, *command], environment)
        records = [path.read_bytes() for path in (directory / "tap").rglob("*.jsonl*")]
        files_with_token = [
            path.name
            for path in (directory / "tap").rglob("*")
            if path.is_file() and b"sk_agent_" in path.read_bytes()
        ]
    # `check` ends the tap with SIGKILL, so the last run's copy of the profile may remain.
    is_same = (
        direct == tapped
        and records
        and set(files_with_token) <= {"credential.json"}
        and len(files_with_token) <= 1
    )
    print(
        f"{name}: the same" if is_same else f"{name}: DIFFERENT\n{direct}\n{tapped}\n{files_with_token}",
        flush=True,
    )
    return is_same


if __name__ == "__main__":
    with ThreadPoolExecutor(6) as pool:
        sys.exit(not all([*pool.map(compare_runs, iter_cases())]))
