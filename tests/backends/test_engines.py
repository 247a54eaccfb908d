"""What needs no engine. The engines' words are as Docker 20.10 and podman 4.3 print them."""

import pytest

from corral.backends.local.runtime.container import _last_words

NO_DRIVER = 'could not select device driver "" with capabilities: [[gpu]]'
AFTERTHOUGHT = 'time="2026-12-25T09:06:56Z" level=error msg="error waiting for container: context canceled"'


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        (f"docker: Error response from daemon: {NO_DRIVER}.\n{AFTERTHOUGHT}\n", NO_DRIVER),
        ("docker: Error response from daemon: no profile:\n\nerror: exit status 1.\n", "no profile:"),
        ("Trying to pull x...\nError: manifest unknown\n", "manifest unknown"),
        ("unauthorized: authentication required\n", "unauthorized: authentication required"),
        ("", "no reason given"),
    ],
)
def test_the_reason_is_the_engines_verdict_and_not_what_it_logs_afterwards(said, reason):
    assert _last_words(said) == reason
