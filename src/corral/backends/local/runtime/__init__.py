"""The launcher and the supervisors. They run outside the server, and import only a little of the standard library:
each module makes every fork slower and every supervisor larger. So `messages`, which needs `typing`, is for types only.

A supervisor may outlive the release that started it, so the server must keep reading its reports, and it must keep
understanding the server's orders.
"""

LAUNCHER_LOCK = "launcher.lock"
