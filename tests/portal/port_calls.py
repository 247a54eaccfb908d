"""Opening a job's port as a browser would, without one."""

import http.client
from contextlib import closing
from urllib.parse import urlsplit


def fetch(url, method="GET", body=None, at=None, **headers):
    """Every name is this machine."""
    parts = urlsplit(url)
    with closing(http.client.HTTPConnection("127.0.0.1", at or parts.port, timeout=60)) as connection:
        said = {"Host": parts.netloc} | {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, parts.path + "?" * bool(parts.query) + parts.query, body, said)
        response = connection.getresponse()
        response.data = response.read()
        return response


def ask(person, job, port, host="127.0.0.1", method="POST", **headers):
    url = f"http://{host}:{urlsplit(person.env['CORRAL_URL']).port}/jobs/{job}/port?port={port}"
    return fetch(url, method, Authorization=f"Bearer {person.token}", **headers)


def enter(link):
    """The origin and the cookie."""
    entered = fetch(link)
    assert entered.status == 303
    return f"http://{urlsplit(link).netloc}", entered.getheader("Set-Cookie").partition(";")[0]
