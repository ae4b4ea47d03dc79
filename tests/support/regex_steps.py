"""A backtracking matcher that counts its steps, since no Python tracer sees the work inside `re`.

It runs the syntax tree of `re`'s own parser, and tries alternatives in the same order. It has none of
`re`'s shortcuts, so its count is an upper bound. `re` itself tests each single character and anchor.
"""

import re
from enum import Enum, auto
from re import _compiler, _parser
from re import _constants as opcodes

# A larger bound counts as no bound: 500 steps for each character would be linear in name only.
MAX_BOUNDED_REPEAT = 20
_MAX_STEPS = 1_000_000
_ALPHABET = "a1 _-.,:/\\\"'*`~@#!?[](){}<>|=&\t\n\0Z研"
_REPEATS = (opcodes.MAX_REPEAT, opcodes.MIN_REPEAT, opcodes.POSSESSIVE_REPEAT)
_CHARACTERS = (opcodes.LITERAL, opcodes.NOT_LITERAL, opcodes.IN, opcodes.ANY, opcodes.CATEGORY)
_ASSERTIONS = (opcodes.ASSERT, opcodes.ASSERT_NOT)


class Operation(Enum):
    TEST = auto()
    SPLIT = auto()
    JUMP = auto()
    ATOMIC = auto()
    LOOKAHEAD = auto()


class CountingMatcher:
    """Each instruction is an `Operation` and two operands. Jump offsets are relative."""

    def __init__(self, pattern):
        tree = _parser.parse(pattern.pattern, pattern.flags)
        self._state = tree.state
        self._step_count = 0
        self.has_unbounded_repeat = False
        self._program = self._compile_sequence(tree, pattern.flags)

    def _compile_sequence(self, nodes, flags):
        return [instruction for node in nodes for instruction in self._compile_node(node, flags)]

    def _compile_node(self, node, flags):
        opcode, argument = node
        if opcode is opcodes.SUBPATTERN:
            _, added_flags, removed_flags, body = argument
            return self._compile_sequence(body, (flags | added_flags) & ~removed_flags)
        if opcode is opcodes.ATOMIC_GROUP:
            return [(Operation.ATOMIC, self._compile_sequence(argument, flags), None)]
        if opcode is opcodes.BRANCH:
            return self._compile_branch(argument[1], flags)
        if opcode in _REPEATS:
            return self._compile_repeat(opcode, argument, flags)
        if opcode in _ASSERTIONS and argument[0] > 0:
            body = self._compile_sequence(argument[1], flags)
            return [(Operation.LOOKAHEAD, body, opcode is opcodes.ASSERT)]
        # A lookbehind has a fixed width, so it takes constant time, as an anchor does.
        assert opcode in (*_CHARACTERS, *_ASSERTIONS, opcodes.AT), f"unsupported opcode {opcode}"
        test = _compiler.compile(_parser.SubPattern(self._state, [node]), flags).match
        examples = list(filter(test, _ALPHABET)) if opcode in _CHARACTERS else []
        if opcode is opcodes.LITERAL:
            examples = [chr(argument)]
        return [(Operation.TEST, test, examples)]

    def _compile_branch(self, alternatives, flags):
        program = self._compile_sequence(alternatives[-1], flags)
        for alternative in reversed(alternatives[:-1]):
            body = self._compile_sequence(alternative, flags)
            jump = (Operation.JUMP, len(program) + 1, None)
            program = [(Operation.SPLIT, 1, len(body) + 2), *body, jump, *program]
        return program

    def _compile_repeat(self, opcode, argument, flags):
        minimum, maximum, nodes = argument
        body = self._compile_sequence(nodes, flags)

        def make_split(exit_offset):
            if opcode is opcodes.MIN_REPEAT:
                return Operation.SPLIT, exit_offset, 1
            return Operation.SPLIT, 1, exit_offset

        optional = []
        if maximum - minimum > MAX_BOUNDED_REPEAT:
            self.has_unbounded_repeat = True
            optional = [make_split(len(body) + 2), *body, (Operation.JUMP, -len(body) - 1, None)]
        else:
            for _ in range(maximum - minimum):
                optional = [make_split(len(body) + len(optional) + 1), *body, *optional]
        program = body * minimum + optional
        return [(Operation.ATOMIC, program, None)] if opcode is opcodes.POSSESSIVE_REPEAT else program

    def _run_program(self, program, text, start, *, must_reach_end=False):
        """Return the end index of the match at `start`, or None."""
        backtrack_stack = [(0, start)]
        while backtrack_stack:
            counter, index = backtrack_stack.pop()
            while index is not None and counter < len(program):
                self._step_count += 1
                assert self._step_count < _MAX_STEPS, f"over {_MAX_STEPS} steps on {text!r}"
                operation, first, second = program[counter]
                offset = 1
                if operation is Operation.TEST:
                    match = first(text, index)
                    index = match.end() if match else None
                elif operation is Operation.SPLIT:
                    backtrack_stack.append((counter + second, index))
                    offset = first
                elif operation is Operation.JUMP:
                    offset = first
                elif operation is Operation.ATOMIC:
                    index = self._run_program(first, text, index)
                elif (self._run_program(first, text, index) is not None) != second:
                    index = None
                counter += offset
            if index is not None and (index == len(text) or not must_reach_end):
                return index
        return None

    def match_end(self, text):
        """Return the value of `pattern.match(text).end()`, or None if there is no match."""
        self._step_count = 0
        return self._run_program(self._program, text, 0)

    def count_steps(self, text, method):
        """`method` is a method name of `re.Pattern`. All but `match` and `fullmatch` scan `text`."""
        self._step_count = 0
        if method in ("match", "fullmatch"):
            self._run_program(self._program, text, 0, must_reach_end=method == "fullmatch")
            return self._step_count
        start = 0
        while start <= len(text):
            end = self._run_program(self._program, text, start)
            if end is not None and method == "search":
                break
            start = max(end or 0, start + 1)
        return self._step_count

    def generate_example(self, generator):
        """Return the text of a random path through the pattern, which ignores assertions."""
        return "".join(_generate_characters(self._program, generator))


def _generate_characters(program, generator):
    counter = 0
    while counter < len(program):
        operation, first, second = program[counter]
        offset = 1
        if operation is Operation.TEST and second:
            yield generator.choice(second)
        elif operation is Operation.ATOMIC:
            yield from _generate_characters(first, generator)
        elif operation is Operation.SPLIT:
            offset = generator.choice([first, second])
        elif operation is Operation.JUMP:
            offset = first
        counter += offset


def find_superlinear_input(pattern: re.Pattern, method, generator, attempt_count=60):
    """Return (prefix, unit, suffix) where twice as many units take over 2.7 times the steps, or None.

    Each input is a near match: a part of an example is repeated, and the rest of the example is cut off.
    """
    matcher = CountingMatcher(pattern)
    if not matcher.has_unbounded_repeat:
        return None
    shapes = set()
    for _ in range(attempt_count):
        example = matcher.generate_example(generator) or "a"
        start = generator.choice([0, generator.randrange(len(example))])
        length = generator.choice([1, generator.randint(1, 12)])
        suffix = generator.choice(["", "\0", "\n\0"])
        separator = generator.choice(["", "", " "])
        shapes.add((example[:start], example[start : start + length] + separator, suffix))
    for prefix, unit, suffix in sorted(shapes):
        short_count = matcher.count_steps(prefix + unit * 24 + suffix, method)
        long_count = matcher.count_steps(prefix + unit * 48 + suffix, method)
        if long_count > 2.7 * short_count + 50:
            return prefix, unit, suffix
    return None
