"""Fits y = 3x + 1 through a parameter server: `serve HOST PORT RATE`, and `work HOST PORT STEPS`."""

import json
import random
import socket
import socketserver
import sys
import time


def serve(address, rate):
    weights = [0.0, 0.0]

    class Step(socketserver.StreamRequestHandler):
        def handle(self):
            for line in self.rfile:
                weights[:] = [w - float(rate) * g for w, g in zip(weights, json.loads(line), strict=True)]
                self.wfile.write(json.dumps(weights).encode() + b"\n")

    socketserver.ThreadingTCPServer(address, Step).serve_forever()


def work(address, steps):
    while (link := socket.socket()).connect_ex(address):
        link.close()
        time.sleep(0.05)
    gradient = [0.0, 0.0]
    with link.makefile("rw") as server:
        for _ in range(int(steps)):
            print(json.dumps(gradient), file=server, flush=True)
            slope, intercept = json.loads(server.readline())
            errors = [(x, slope * x + intercept - (3 * x + 1)) for x in (random.uniform(-1, 1) for _ in range(32))]
            gradient = [sum(2 * x * error for x, error in errors) / 32, sum(2 * error for _, error in errors) / 32]
    print(f"y = {slope:.2f}x + {intercept:.2f}")


if __name__ == "__main__":
    part, host, port, setting = sys.argv[1:]
    {"serve": serve, "work": work}[part]((host, int(port)), setting)
