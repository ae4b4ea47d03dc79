"""A check's report as JUnit XML, which CI services show as one test for each scenario."""

import re
from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from raft_console.check.report import CheckReport, ScenarioResult
from raft_console.errors import RefusedError
from raft_console.text import sanitize_line

_SUITE_NAME = "raft-console check"
# Each of these attributes of the suite counts the test cases that contain the tag.
_COUNTED_TAGS = frozendict(failures="failure", errors="error", skipped="skipped")


def reset_report(path: Path) -> None:
    """Empty `path` before the check, so that an unwritable path fails early and no stale result remains."""
    _write_file(path, b"")


def write_report(path: Path, report: CheckReport) -> None:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=_SUITE_NAME, time=str(report.seconds))
    if report.problem and all(result.outcome == "not_run" for result in report.scenarios):
        start_case = _add_test_case(suite, "start", report.seconds)
        SubElement(start_case, "error", message=_sanitize_lines([report.problem]))
    for result in report.scenarios:
        test_case = _add_test_case(suite, result.name, result.seconds)
        _add_outcome(test_case, result)
    suite.set("tests", str(len(suite)))
    for attribute, tag in _COUNTED_TAGS.items():
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    SubElement(suite, "system-out").text = _sanitize_lines([*report.warnings, *report.caveats])
    ElementTree.indent(root)
    _write_file(path, ElementTree.tostring(root, "utf-8", xml_declaration=True) + b"\n")


def _add_test_case(suite: Element, name: str, seconds: float) -> Element:
    return SubElement(
        suite, "testcase", classname=_SUITE_NAME, name=_sanitize_lines([name]), time=str(seconds)
    )


def _add_outcome(test_case: Element, result: ScenarioResult) -> None:
    if result.outcome == "failed":
        first_finding = result.findings[0]
        failure = SubElement(test_case, "failure", type=first_finding.cause, message=first_finding.summary)
        failure.text = _sanitize_lines(result.format_lines())
    elif result.outcome in ("skipped", "not_run"):
        reason = result.notes[0] if result.notes else "The check stopped before this."
        SubElement(test_case, "skipped", message=_sanitize_lines([reason]))
    elif result.findings or result.notes:
        SubElement(test_case, "system-out").text = _sanitize_lines(result.format_lines())


def _sanitize_lines(lines: Iterable[str]) -> str:
    """Join `lines`, replacing characters unsafe on a terminal, and U+FFFE and U+FFFF, which XML forbids."""
    return re.sub("[\ufffe\uffff]", "\ufffd", "\n".join(map(sanitize_line, lines)))


def _write_file(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise RefusedError(f"Cannot write {path}: {error.strerror}.") from None
