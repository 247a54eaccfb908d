"""The part of a kubelet's HTTPS API to which the API server passes logs, exec, attach and port-forward.

It speaks the WebSocket channel protocols and no SPDY, so `kubectl port-forward` does not work against it.
"""

import asyncio
import json
import ssl
from contextlib import suppress
from datetime import datetime

from aiohttp import WSMsgType, web

from tests.nodes import statuses
from tests.nodes.containers import ERR, OUT, CannotStart
from tests.nodes.sandboxes import ended

IN, STATUS, RESIZE, CLOSE = 0, 3, 4, 255
V4, V5 = "v4.channel.k8s.io", "v5.channel.k8s.io"
SUCCESS = {"metadata": {}, "status": "Success"}


class Streams:
    def __init__(self, find_pod, spawn):
        self._find_pod, self._spawn = find_pod, spawn

    async def open(self, port, certificate):
        app = web.Application()
        for name, handler in {"containerLogs": self._logs, "exec": self._exec, "attach": self._attach}.items():
            app.router.add_route("*", f"/{name}/{{namespace}}/{{pod}}/{{container}}", handler)
        app.router.add_route("*", "/portForward/{namespace}/{pod}", self._forward)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, certificate.with_suffix(".key"))
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", port, ssl_context=context).start()
        return self._runner.addresses[0][1]

    async def close(self):
        await self._runner.cleanup()

    def _pod(self, request):
        if not (pod := self._find_pod(request.match_info["namespace"], name := request.match_info["pod"])):
            raise web.HTTPNotFound(text=f'pod "{name}" does not exist')
        return pod

    def _running(self, request):
        container = self._pod(request).containers.get(name := request.match_info["container"])
        if not container or container.done.is_set():
            raise web.HTTPInternalServerError(text=f'container not found ("{name}")')
        return container

    async def _logs(self, request):
        pod, name, query = self._pod(request), request.match_info["container"], request.query
        if name not in pod.containers:
            reason = pod.states[name].get("waiting", {}).get("reason")
            state = f"is waiting to start: {reason}" if reason else "is terminated"
            raise web.HTTPBadRequest(text=f'container "{name}" in pod "{request.match_info["pod"]}" {state}')
        log, reply, begins_line = pod.containers[name].log, web.StreamResponse(), True
        since = int(datetime.fromisoformat(query["sinceTime"]).timestamp()) * 10**9 if "sinceTime" in query else 0
        sent = max(0, len(log.entries) - int(query.get("tailLines", len(log.entries))))
        room = int(query.get("limitBytes", 2**62))
        with suppress(ConnectionError):
            await reply.prepare(request)
            while True:
                grown, is_last, fresh, text = log.grown, log.is_closed, log.entries[sent:], bytearray()
                for time, line in (entry for entry in fresh if entry[0] >= since):
                    if begins_line and query.get("timestamps") == "true":
                        text += f"{statuses.stamp(time // 10**9)[:-1]}.{time % 10**9:09}Z ".encode()
                    text += line
                    begins_line = line.endswith(b"\n")
                await reply.write(text[:room])
                sent, room = sent + len(fresh), room - len(text)
                if is_last or room <= 0 or query.get("follow") != "true":
                    break
                await grown.wait()
        return reply

    async def _exec(self, request):
        container, query = self._running(request), request.query
        socket = await _accept(request)
        try:
            process = container.execute(query.getall("command"), "input" in query, "tty" in query)
        except CannotStart as error:
            message = f"Internal error occurred: error executing command in container: OCI runtime exec failed: {error}"
            return await _conclude(socket, {"status": "Failure", "reason": "InternalError", "message": message})

        async def run():
            await process.pump()
            return await ended(process.popen)

        # As on a real node, the command outlives a client that goes away.
        code = await _converse(socket, query, process, self._spawn(run()), closes_input=True)
        message = f"command terminated with non-zero exit code: command terminated with exit code {code}"
        details = {"causes": [{"reason": "ExitCode", "message": str(code)}]}
        failure = {"status": "Failure", "reason": "NonZeroExitCode", "message": message, "details": details}
        return await _conclude(socket, failure if code else SUCCESS)

    async def _attach(self, request):
        container = self._running(request)
        socket, end = await _accept(request), self._spawn(container.done.wait())
        await _converse(socket, request.query, container.process, end, container.spec.get("stdinOnce"))
        return await _conclude(socket, SUCCESS)

    async def _forward(self, request):
        """One port. As on a real node, neither side can close only its half."""
        sandbox, port = self._pod(request).sandbox, int(request.query["port"])
        socket = web.WebSocketResponse(protocols=[V4], max_msg_size=0, compress=False)
        await socket.prepare(request)
        for channel in (0, 1):
            await _send(socket, channel, port.to_bytes(2, "little"))
        try:
            if not sandbox:
                raise ConnectionRefusedError
            reader, writer = await sandbox.connect(port)
        except OSError:
            cause = f"failed to connect to localhost:{port} inside namespace: connect: connection refused"
            await _send(socket, 1, f"error forwarding port {port} to pod {request.match_info['pod']}: {cause}".encode())
            await socket.close()
            return socket

        async def carry_in():
            with suppress(ConnectionError):
                async for message in socket:
                    if message.type is WSMsgType.BINARY and message.data[:1] == b"\0":
                        writer.write(message.data[1:])
                        await writer.drain()
            writer.close()

        inward = self._spawn(carry_in())
        try:
            with suppress(ConnectionError):
                while data := await reader.read(32768):
                    await _send(socket, 0, data)
            await socket.close()
        finally:
            inward.cancel()
            writer.close()
        return socket


async def _accept(request):
    socket = web.WebSocketResponse(protocols=[V5, V4], max_msg_size=0, compress=False)
    await socket.prepare(request)
    return socket


async def _send(socket, channel, data):
    with suppress(ConnectionError):
        await socket.send_bytes(bytes([channel]) + data)


async def _conclude(socket, status):
    await _send(socket, STATUS, json.dumps(status).encode())
    await socket.close()
    return socket


async def _converse(socket, query, process, end, closes_input):
    """Until the task `end` is done, whose result it returns."""
    wanted = [stream for stream, name in ((OUT, "output"), (ERR, "error")) if name in query]
    closes_input = closes_input and "input" in query

    async def pass_on(stream, data):
        if stream in wanted:
            await _send(socket, stream, data)

    async def listen():
        async for message in socket:
            channel, data = (message.data[0], message.data[1:]) if message.type is WSMsgType.BINARY else (None, b"")
            if channel == IN and "input" in query:
                await process.write(data)
            elif channel == RESIZE:
                size = {key.lower(): value for key, value in json.loads(data).items()}
                process.resize(size["height"], size["width"])
            elif (channel, data, socket.ws_protocol) == (CLOSE, b"\0", V5) and closes_input:
                process.close_input()

    process.listeners.append(pass_on)
    listening = asyncio.create_task(listen())
    try:
        await _send(socket, min(wanted, default=STATUS), b"")  # the sign that the streams stand
        await asyncio.wait([listening, end], return_when=asyncio.FIRST_COMPLETED)
        return end.result() if end.done() else None
    finally:
        listening.cancel()
        process.listeners.remove(pass_on)
        if closes_input:
            process.close_input()
