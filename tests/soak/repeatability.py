"""Checks every agent and receiver variant repeatedly and concurrently, so that each runs under load.

python -m tests.soak.repeatability --runs 10
"""

import argparse
import asyncio
import json
import sys
import time

from tests.check import agent_variants
from tests.support import isolation, receivers


async def run_soak(run_count):
    error_count = 0
    for run_number in range(1, run_count + 1):
        started_at = time.monotonic()
        checks = agent_variants.run_checks(
            {name: agent_variants.build_arguments(name) for name in agent_variants.AGENT_VARIANTS}
        )
        results, misclassified = await asyncio.gather(checks, receivers.find_misclassified_variants())
        for name, result in results.items():
            if not agent_variants.is_classified_correctly(name, result):
                misclassified[name] = [
                    scenario for scenario in result.report["scenarios"] if scenario["outcome"] != "passed"
                ]
        for name, report in misclassified.items():
            print(f"Misclassified {name!r}: {json.dumps(report)}")
        error_count += len(misclassified)
        print(
            f"Run {run_number}: {len(results)} agents and {len(receivers.RECEIVER_VARIANTS)} receivers,"
            f" {len(misclassified)} misclassified, in {time.monotonic() - started_at:.0f} s",
            flush=True,
        )
    return error_count


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    with isolation.isolate_process():
        sys.exit(bool(asyncio.run(run_soak(parser.parse_args().runs))))
