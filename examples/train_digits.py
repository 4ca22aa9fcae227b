"""Trains a classifier of handwritten digits. Each epoch, gradients and all, is one graph.

It needs scikit-learn, which ships the data.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.datasets import load_digits

import autograph

EPOCHS, BATCH, RATE, MOMENTUM = 30, 32, 0.05, 0.9


@dataclass
class Layer:
    weights: np.ndarray
    bias: np.ndarray


def new_layer(rng, inputs, outputs, scale=1.0):
    return Layer(scale * rng.normal(0, inputs**-0.5, (inputs, outputs)), np.zeros(outputs))


def predict(layers, images):
    first, last = layers
    hidden = np.maximum(images @ first.weights + first.bias, 0)
    return hidden @ last.weights + last.bias


def cross_entropy(layers, images, labels):
    logits = predict(layers, images)
    logits = logits - logits.max(axis=1, keepdims=True)
    right = logits[np.arange(len(labels)), labels]
    return (np.log(np.exp(logits).sum(axis=1)) - right).mean()


@autograph.function
def train_epoch(layers, speeds, images, labels, order):
    """Updates the layers in place, and gives the mean loss."""
    batches = len(order) // BATCH
    total = 0.0
    for batch in order[: batches * BATCH].reshape(batches, BATCH):
        loss, slopes = autograph.value_and_grad(cross_entropy)(layers, images[batch], labels[batch])
        for layer, speed, slope in zip(layers, speeds, slopes, strict=True):
            speed.weights[...] = MOMENTUM * speed.weights - RATE * slope.weights
            speed.bias[...] = MOMENTUM * speed.bias - RATE * slope.bias
            layer.weights += speed.weights
            layer.bias += speed.bias
        total += loss
    return total / batches


def main():
    rng = np.random.default_rng(0)
    images, labels = load_digits(return_X_y=True)
    images = images / 16
    held_out, training = np.split(rng.permutation(len(labels)), [360])
    sizes = (64, 64), (64, 10)
    layers = tuple(new_layer(rng, *size) for size in sizes)
    speeds = tuple(new_layer(rng, *size, scale=0.0) for size in sizes)
    for epoch in range(1, EPOCHS + 1):
        loss = train_epoch(layers, speeds, images, labels, rng.permutation(training))
        accuracy = np.mean(predict(layers, images[held_out]).argmax(axis=1) == labels[held_out])
        if epoch == 1 or epoch % 5 == 0:
            print(f"epoch {epoch:2}/{EPOCHS}  loss {loss:.4f}  test accuracy {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
