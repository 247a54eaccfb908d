"""The expressions of `bsub -w`: to a `Condition`, and back."""

import re
from collections import deque

from corral.model.conditions import Condition, Test
from corral.model.errors import Refusal, did_you_mean, quoted

MAX_LENGTH = 65536
MAX_TERMS = 1000
MAX_DEPTH = 20

_TOP = 255  # of exit codes
_TOKEN = re.compile(r"""\s*(&&|\|\||[<>=!]=|[()<>,!]|"[^"]*"|'[^']*'|[^\s()<>=,!&|"']+|\S)""")
_BARE = re.compile(r"""[^\s()<>=,!&|"']+""")
_TESTS = {"done": Test.DONE, "ended": Test.ENDED, "exit": Test.EXIT, "started": Test.STARTED}
_TESTS |= {"post_done": Test.DONE}  # no job has a command that runs after it
_UNSUPPORTED = ("external", "post_err", "numdone", "numended", "numexit", "numhold", "numpend", "numrun", "numstart")


def parse_condition(text: str) -> Condition:
    """A refusal starts with the text."""
    try:
        if len(text) > MAX_LENGTH:
            raise Refusal(f"is longer than {MAX_LENGTH:,} characters.")
        tokens = deque(_TOKEN.findall(text.strip()))
        condition = _joined(tokens, Test.ANY, 0)
        if tokens:
            raise _misplaced(tokens[0], "&& or ||")
        if sum(1 for _ in condition.terms()) > MAX_TERMS:
            raise Refusal(f"names more than {MAX_TERMS:,} jobs. A name that ends in * stands for many.")
    except Refusal as refusal:
        raise Refusal(f"{quoted(text)} {refusal}") from None
    return condition


def format_condition(condition: Condition) -> str:
    if condition.parts:
        parts = (f"({format_condition(part)})" if part.parts else format_condition(part) for part in condition.parts)
        return (" && " if condition.test is Test.ALL else " || ").join(parts)
    job = condition.job
    job = job if _BARE.fullmatch(job) else f'"{job}"' if "'" in job else f"'{job}'"
    match condition.codes:
        case ():
            return f"{condition.test}({job})"
        case ((low, high),):
            codes = str(low) if low == high else f">= {low}" if high == _TOP else f"<= {high}"
        case _:
            codes = f"!= {condition.codes[0][1] + 1}"
    return f"{condition.test}({job}, {codes})"


def _joined(tokens: deque[str], test: Test, depth: int) -> Condition:
    parts = []
    while True:
        parts.append(_joined(tokens, Test.ALL, depth) if test is Test.ANY else _term(tokens, depth))
        if not _took(tokens, "||" if test is Test.ANY else "&&"):
            return parts[0] if len(parts) == 1 else Condition(test, tuple(parts))


def _term(tokens: deque[str], depth: int) -> Condition:
    if _took(tokens, "!"):
        raise Refusal("has a !, which is not supported. For a job that fails, use exit(JOB).")
    if _took(tokens, "("):
        if depth == MAX_DEPTH:
            raise Refusal(f"nests more than {MAX_DEPTH} brackets.")
        condition = _joined(tokens, Test.ANY, depth + 1)
    else:
        word = _job(tokens)
        if not _took(tokens, "("):
            return Condition(Test.DONE, job=word)
        if word in _UNSUPPORTED:
            raise Refusal(f"uses {word}, which is not supported. There are done, ended, exit and started.")
        if word not in _TESTS:
            raise Refusal(f"has the unknown condition {quoted(word)}.{did_you_mean(word, _TESTS)}")
        test, job = _TESTS[word], _job(tokens)
        condition = Condition(test, job=job, codes=_codes(tokens) if test is Test.EXIT and _took(tokens, ",") else ())
    if not _took(tokens, ")"):
        raise _misplaced(tokens[0] if tokens else "", "a )")
    return condition


def _job(tokens: deque[str]) -> str:
    token = tokens.popleft() if tokens else ""
    job = token[1:-1] if len(token) > 1 and token[0] in "'\"" else token if _BARE.fullmatch(token) else ""
    if not job.strip() or not job.isprintable():
        raise _misplaced(token, "a job")
    if job.endswith("[*]"):
        raise Refusal("pairs elements with [*], which is not supported. Leave it out to wait for the whole array.")
    if "[" in job and not re.fullmatch(r"[^\[\]]+\[\d{1,9}\]", job, re.ASCII):
        raise Refusal("names a range of elements, which is not supported. Name the array, or elements like 7[3].")
    return job


def _codes(tokens: deque[str]) -> tuple[tuple[int, int], ...]:
    sign = tokens.popleft() if tokens and tokens[0] in ("<", "<=", ">", ">=", "==", "!=") else "=="
    token = tokens.popleft() if tokens else ""
    if not re.fullmatch(r"\d{1,3}", token, re.ASCII) or (code := int(token)) > _TOP:
        raise _misplaced(token, f"an exit code up to {_TOP}")
    below, above = (0, code - 1), (code + 1, _TOP)
    ranges = {"<": [below], "<=": [(0, code)], ">": [above], ">=": [(code, _TOP)], "!=": [below, above]}
    if codes := tuple((low, high) for low, high in ranges.get(sign, [(code, code)]) if low <= high):
        return codes
    raise Refusal(f"can never hold: no exit code is {sign} {code}.")


def _took(tokens: deque[str], token: str) -> bool:
    return bool(tokens and tokens[0] == token and tokens.popleft())


def _misplaced(token: str, wanted: str) -> Refusal:
    fault = f"has {quoted(token)}" if token else "ends"
    return Refusal(f"{fault} where {wanted} belongs. Write it like done(12) && ended(prepare).")
