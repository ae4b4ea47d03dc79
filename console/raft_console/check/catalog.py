"""Which scenarios a check runs, and in what order."""

from collections.abc import Collection, Iterable
from pathlib import Path

from raft_console.check import scenario_file
from raft_console.check.scenarios import PLAIN_MAIL, REQUIRED_SCENARIOS, Scenario
from raft_console.check.warning_scenarios import WARNING_SCENARIOS
from raft_console.errors import RefusedError

BUILT_IN_SCENARIOS = (*REQUIRED_SCENARIOS, *WARNING_SCENARIOS)


def select_scenarios(files: Iterable[Path], only: Collection[str], skip: Collection[str]) -> list[Scenario]:
    """Return the scenarios named in `only`, or all if it is empty, without those named in `skip`.

    `files` hold the user's own scenarios. plain-mail is always selected, because it measures the baseline.
    """
    scenarios = [*REQUIRED_SCENARIOS, *_load_custom_scenarios(files), *WARNING_SCENARIOS]
    available_names = [scenario.name for scenario in scenarios]
    for name in (*only, *skip):
        if name not in available_names:
            raise RefusedError(
                f"There is no scenario {name!r}.", f"Choose from {', '.join(available_names)}."
            )
    if PLAIN_MAIL.name in skip:
        raise RefusedError(
            f"{PLAIN_MAIL.name} cannot be skipped, since the other scenarios are compared with it."
        )
    selected_names = {PLAIN_MAIL.name, *(only or available_names)} - set(skip)
    return [scenario for scenario in scenarios if scenario.name in selected_names]


def _load_custom_scenarios(files: Iterable[Path]) -> list[Scenario]:
    scenarios: list[Scenario] = []
    for path in files:
        scenario = scenario_file.load_scenario(path)
        if any(other.name == scenario.name for other in (*BUILT_IN_SCENARIOS, *scenarios)):
            raise RefusedError(
                f"{path}: another scenario is named {scenario.name!r}.", "Change the file's name key."
            )
        scenarios.append(scenario)
    return scenarios
