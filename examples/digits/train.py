"""Data-parallel training in plain NumPy: each worker sees its share of the digits, and gradients are averaged.

Corral provides RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT. The data is the UCI set of handwritten digits
(E. Alpaydin and C. Kaynak) that ships with scikit-learn.
"""

import os
import socket
import time

import numpy as np
from sklearn.datasets import load_digits

RANK, WORLD_SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
EPOCHS, BATCH, LEARNING_RATE = 20, 16, 0.3
SHAPES = [(64, 64), (64,), (64, 10), (10,)]


def connect():
    """Worker 0 gets a link to every other worker, and they get one to it."""
    address = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    if RANK == 0:
        with socket.create_server(address) as server:
            return [server.accept()[0] for _ in range(WORLD_SIZE - 1)]
    while True:
        try:
            return [socket.create_connection(address)]
        except ConnectionRefusedError:
            time.sleep(0.05)


def average(links, values):
    """The mean of `values` over all workers."""

    def receive(link):
        return np.frombuffer(link.recv(values.nbytes, socket.MSG_WAITALL))

    if RANK:
        links[0].sendall(values)
        return receive(links[0])
    mean = (values + sum(map(receive, links))) / WORLD_SIZE
    for link in links:
        link.sendall(mean)
    return mean


def forward(weights, images):
    parts = np.split(weights, np.cumsum([np.prod(shape) for shape in SHAPES])[:-1])
    w1, b1, w2, b2 = (part.reshape(shape) for part, shape in zip(parts, SHAPES, strict=True))
    hidden = np.maximum(images @ w1 + b1, 0)
    return hidden, hidden @ w2 + b2, w2


def loss_and_gradient(weights, images, labels):
    """One vector: the loss, then the gradient."""
    hidden, scores, w2 = forward(weights, images)
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    chances = odds / odds.sum(axis=1, keepdims=True)
    loss = -np.log(chances[np.arange(len(labels)), labels]).mean()
    d_scores = (chances - np.eye(10)[labels]) / len(labels)
    d_hidden = d_scores @ w2.T * (hidden > 0)
    parts = [loss, images.T @ d_hidden, d_hidden.sum(axis=0), hidden.T @ d_scores, d_scores.sum(axis=0)]
    return np.concatenate([np.ravel(part) for part in parts])


def main():
    images, labels = load_digits(return_X_y=True)
    images = images / 16
    common = np.random.default_rng(0)  # the same on every worker: one split, and one set of first weights
    test, train = np.split(common.permutation(len(labels)), [360])
    weights = common.normal(0, 0.1, sum(np.prod(shape) for shape in SHAPES))
    share, steps = train[RANK::WORLD_SIZE], len(train) // WORLD_SIZE // BATCH
    print(f"worker {RANK} of {WORLD_SIZE} has {len(share)} of the {len(train)} training images")

    links = connect()
    for epoch in range(1, EPOCHS + 1):
        losses = []
        for batch in np.random.default_rng([RANK, epoch]).permutation(share)[: steps * BATCH].reshape(steps, BATCH):
            result = average(links, loss_and_gradient(weights, images[batch], labels[batch]))
            losses.append(result[0])
            weights -= LEARNING_RATE * result[1:]
        if RANK == 0 and (epoch == 1 or epoch % 4 == 0):
            print(f"epoch {epoch:2}  loss {np.mean(losses):.4f}")

    accuracy = (forward(weights, images[test])[1].argmax(axis=1) == labels[test]).mean()
    print(f"final accuracy {accuracy:.1%} on {len(test)} held-out images, weight norm {np.linalg.norm(weights):.6f}")


if __name__ == "__main__":
    main()
