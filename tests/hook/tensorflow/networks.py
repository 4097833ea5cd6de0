"""Well-known networks, each with the matrix FLOPs of one sample worked out from its published layer table.

A training step adds the gradient for each product's two operands, except for the network's own input.
"""

import itertools
from typing import NamedTuple

import numpy as np
import tensorflow as tf


class Flops(NamedTuple):
    forward: int
    first_layer: int  # whose input needs no gradient

    @property
    def training(self):
        return 3 * self.forward - self.first_layer


def conv(side, kernel, inputs, outputs):
    return 2 * side * side * kernel * kernel * inputs * outputs


def dense(*widths):
    return sum(2 * inputs * outputs for inputs, outputs in itertools.pairwise(widths))


def data(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype("float32")


def labels(classes, *shape):
    return np.random.default_rng(0).integers(classes, size=shape).astype("int32")


def mlp(keras, dropout=0.1):
    layers = keras.layers
    return keras.Sequential([keras.Input((12,)), layers.Dense(16, "relu"), layers.Dropout(dropout), layers.Dense(5)])


MLP = Flops(dense(12, 16, 5), dense(12, 16))


def lenet5(keras):
    layers = keras.layers
    features = [layers.Conv2D(6, 5, activation="tanh"), layers.AveragePooling2D(2)]
    features += [layers.Conv2D(16, 5, activation="tanh"), layers.AveragePooling2D(2), layers.Flatten()]
    head = [layers.Dense(120, "tanh"), layers.Dense(84, "tanh"), layers.Dense(10)]
    return keras.Sequential([keras.Input((32, 32, 1)), *features, *head])


LENET5 = Flops(conv(28, 5, 1, 6) + conv(10, 5, 6, 16) + dense(400, 120, 84, 10), conv(28, 5, 1, 6))


def alexnet(keras):
    """In one tower, without the grouping that split it over two cards."""
    layers = keras.layers
    features = [layers.Conv2D(96, 11, 4, activation="relu"), layers.MaxPooling2D(3, 2)]
    features += [layers.Conv2D(256, 5, padding="same", activation="relu"), layers.MaxPooling2D(3, 2)]
    features += [layers.Conv2D(width, 3, padding="same", activation="relu") for width in (384, 384, 256)]
    head = [layers.Dense(4096, "relu"), layers.Dropout(0.5), layers.Dense(4096, "relu"), layers.Dense(1000)]
    return keras.Sequential([keras.Input((227, 227, 3)), *features, layers.MaxPooling2D(3, 2), layers.Flatten(), *head])


ALEXNET = Flops(
    conv(55, 11, 3, 96)
    + conv(27, 5, 96, 256)
    + conv(13, 3, 256, 384)
    + conv(13, 3, 384, 384)
    + conv(13, 3, 384, 256)
    + dense(6 * 6 * 256, 4096, 4096, 1000),
    conv(55, 11, 3, 96),
)


def resnet50(keras):
    return keras.applications.ResNet50(weights=None, classifier_activation=None)


def _resnet_stage(side, inputs, width, blocks):
    def bottleneck(channels):
        return conv(side, 1, channels, width) + conv(side, 3, width, width) + conv(side, 1, width, 4 * width)

    return conv(side, 1, inputs, 4 * width) + bottleneck(inputs) + (blocks - 1) * bottleneck(4 * width)


RESNET50 = Flops(
    conv(112, 7, 3, 64)
    + _resnet_stage(56, 64, 64, 3)
    + _resnet_stage(28, 256, 128, 4)
    + _resnet_stage(14, 512, 256, 6)
    + _resnet_stage(7, 1024, 512, 3)
    + dense(2048, 1000),
    conv(112, 7, 3, 64),
)


def bert(keras, width=32, depth=2, heads=4, vocabulary=50):
    layers = keras.layers
    tokens = keras.Input((None,), dtype="int32")
    x = layers.LayerNormalization()(layers.Embedding(vocabulary, width)(tokens))
    for _ in range(depth):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(heads, width // heads, dropout=0.1)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(width)(layers.Dense(4 * width, "gelu")(x)))
    return keras.Model(tokens, layers.Dense(vocabulary)(x))


def bert_flops(length, width=32, depth=2, vocabulary=50):
    """The embedding is trained, so the first products do need the gradient for their input."""
    return Flops(depth * (24 * length * width**2 + 4 * length**2 * width) + length * dense(width, vocabulary), 0)


LSTM_STEP = 1296  # at batch 1 and width 8: 8 H (D + H) = 1,024 in products, and 34 H = 272 besides


def lstm_cell(x, h, c):
    kernel, recurrent_kernel, bias = data(8, 32, seed=1), data(8, 32, seed=2), data(32, seed=3)
    i, f, g, o = tf.split(tf.nn.bias_add(tf.matmul(x, kernel) + tf.matmul(h, recurrent_kernel), bias), 4, axis=1)
    c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
    return tf.sigmoid(o) * tf.tanh(c), c


def lstm_loop(x, steps):
    state = tf.zeros([1, 8])
    return tf.while_loop(lambda i, *_: i < steps, lambda i, h, c: (i + 1, *lstm_cell(x, h, c)), [0, state, state])[1]


def compiled(keras, build, optimizer="sgd", **options):
    keras.utils.set_random_seed(1)
    model = build(keras)
    model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True), **options)
    return model
