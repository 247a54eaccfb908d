"""Listening on a TCP address, and the words for when that fails."""

import socket


def family_of(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def written(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listening_on(host: str, port: int) -> socket.socket:
    return socket.create_server((host, port), family=family_of(host))


def cannot_listen(host: str, port: int, error: OSError, advice: str = "Port 0 takes a free one.") -> str:
    why = str(error.strerror).partition(" (while")[0]
    return f"cannot listen on {written(host, port)}: {why}. {advice}"
