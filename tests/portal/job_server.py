"""A job's web server. It tells what it was sent, sets the headers that it is asked to, and echoes on WebSockets."""

import os
import socket

from aiohttp import web


async def answer(request):
    if (link := web.WebSocketResponse(protocols=["chat"], max_msg_size=0)).can_prepare(request).ok:
        await link.prepare(request)
        async for message in link:
            if message.data == "bye":
                await link.close(code=4001)
            else:
                await (link.send_str if isinstance(message.data, str) else link.send_bytes)(message.data)
        return link
    if request.path == "/":
        return web.Response(text="<h1>The job's page</h1>", content_type="text/html")
    if request.method == "PUT":
        return web.Response(body=await request.read())
    told = {name.lower(): value for name, value in request.headers.items()} | {"target": request.raw_path}
    return web.json_response(told, headers=list(request.query.items()))


app = web.Application(client_max_size=2**30)
app.router.add_route("*", "/{path:.*}", answer)
listener = socket.create_server(("127.0.0.1", 0))
with open(os.environ["PORT_FILE"], "w") as file:
    print(listener.getsockname()[1], file=file)
web.run_app(app, sock=listener, shutdown_timeout=0.01)
