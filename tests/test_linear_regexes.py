"""Every regular expression in the package takes steps in proportion to the length of its input."""

import ast
import importlib
import random
import re
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest

import raft_console
from tests.support.regex_steps import MAX_BOUNDED_REPEAT, CountingMatcher, find_superlinear_input
from tests.support.text_readers import TEXT_READERS

PACKAGE_DIRECTORY = Path(raft_console.__file__).parent
METHODS = ("match", "fullmatch", "search", "findall", "finditer", "sub", "subn", "split")
# Date.parse accepts ambiguous runs of spaces. `parse_timestamp` first rejects a text over 200 characters.
LENGTH_LIMITED_MODULES = {"raft_console.protocol.timestamps"}


class Usage(NamedTuple):
    module_name: str
    pattern: re.Pattern
    method: str


def find_method_calls():
    """Yield the module, the receiver and the node of each call such as `re.sub()` or `_PATTERN.sub()`."""
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.py")):
        source = path.read_text(encoding="utf-8")
        if "\nimport re\n" not in source:
            continue
        parts = path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts
        module = importlib.import_module(".".join(parts))
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr=method)) if method in METHODS:
                    yield module, vars(module).get(name), node


def record_runtime_usages():
    """Return the patterns that the text readers pass to the functions of `re`."""
    usages = []

    def make_recorder(method):
        original = getattr(re, method)

        def record_call(pattern, *arguments, **options):
            module_name = sys._getframe(1).f_globals["__name__"]
            flags = next((argument for argument in arguments if isinstance(argument, re.RegexFlag)), 0)
            if module_name.startswith("raft_console."):
                usages.append(Usage(module_name, re.compile(pattern, options.get("flags", flags)), method))
            return original(pattern, *arguments, **options)

        return record_call

    with mock.patch.multiple(re, **{method: make_recorder(method) for method in METHODS}):
        for read_text in TEXT_READERS.values():
            read_text("remind nobody")
    return usages


@cache
def collect_usages():
    """Return all usages, and the names of the modules that build a pattern from local variables."""
    usages = record_runtime_usages()
    dynamic_module_names = set()
    for module, receiver, call in find_method_calls():
        pattern = receiver
        if receiver is re:
            try:
                pattern = re.compile(eval(ast.unparse(call.args[0]), vars(module)))
            except NameError:
                dynamic_module_names.add(module.__name__)
        if isinstance(pattern, re.Pattern):
            usages.append(Usage(module.__name__, pattern, call.func.attr))
    return list(dict.fromkeys(usages)), dynamic_module_names


def test_no_pattern_takes_superlinear_steps():
    usages, _ = collect_usages()
    failures = []
    for usage in usages:
        if usage.module_name in LENGTH_LIMITED_MODULES:
            continue
        if text_pattern := find_superlinear_input(usage.pattern, usage.method, random.Random(0)):
            failures.append((usage.module_name, usage.pattern.pattern, text_pattern))
    assert len(usages) > 50
    assert not failures, "\n".join(map(repr, failures))


def test_each_module_that_builds_a_pattern_at_runtime_has_a_text_reader():
    _, dynamic_module_names = collect_usages()
    assert dynamic_module_names <= {usage.module_name for usage in record_runtime_usages()}


def test_the_counting_matcher_agrees_with_re():
    generator = random.Random(0)
    usages, _ = collect_usages()
    for usage in usages:
        matcher = CountingMatcher(usage.pattern)
        for _ in range(20):
            text = matcher.generate_example(generator)[:MAX_BOUNDED_REPEAT]
            match = usage.pattern.match(text)
            assert matcher.match_end(text) == (match.end() if match else None), (usage, text)


@pytest.mark.parametrize(
    ("pattern", "method"),
    [(r"\s+$", "search"), ("model.*gone", "search"), (".+?[.!]*x", "fullmatch"), ("<[^>]{1,500}>", "sub")],
)
def test_a_quadratic_pattern_is_detected(pattern, method):
    assert find_superlinear_input(re.compile(pattern), method, random.Random(0))
