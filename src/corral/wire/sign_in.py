"""What the native API answers about ways to sign in, and about SSH keys."""

from corral.wire.record import Record


class WaysIn(Record):
    """`sso` is where a browser starts single sign-on, if the server has that. It takes a `challenge`."""

    sso: str | None


class BrowserCode(Record):
    """A browser that goes to `portal` + `/sign-in#code=` + `code` is signed in. It works once, within `seconds`."""

    code: str
    seconds: int
    portal: str


class SshKey(Record):
    fingerprint: str
    kind: str
    comment: str
    user: str
    key: str


class SshPort(Record):
    """Where a plain `ssh` gets into jobs, and the host key that it will be shown."""

    host: str
    port: int
    fingerprint: str
    key: str


class Identity(Record):
    """Who a user is at the provider of single sign-on."""

    user: str
    subject: str | None
