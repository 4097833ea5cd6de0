"""Three models that every framework builds from its own stock layers, and what they cost.

Training repeats each product for its weights and for its input, but nothing asks for the gradient of the data.
"""

from typing import NamedTuple


class Model(NamedTuple):
    input_shape: tuple
    first_layer: int
    later_layers: int

    @property
    def forward(self):
        return self.first_layer + self.later_layers

    @property
    def training(self):
        return 2 * self.first_layer + 3 * self.later_layers


# Dense 6 -> 10, ReLU, dense 10 -> 3, on a batch of 4.
MLP = Model((4, 6), 2 * 4 * 6 * 10, 2 * 4 * 10 * 3)

# On two 12 x 12 images of 3 channels: 3 x 3 convolution to 8 channels (10 x 10), ReLU, 3 x 3 depthwise convolution
# (8 x 8), 2 x 2 pooling (4 x 4), dense 128 -> 5. The input is given with its channels last.
CNN = Model((2, 12, 12, 3), 2 * (2 * 10 * 10 * 8) * (3 * 3 * 3), 2 * (2 * 8 * 8 * 8) * (3 * 3) + 2 * 2 * 128 * 5)


def encoder_layer(batch, length, width=16, hidden=32):
    projections = 4 * 2 * batch * length * width * width
    attention = 2 * 2 * batch * length * length * width
    return projections + attention + 2 * 2 * batch * length * width * hidden


def transformer(batch, length):
    """Dense 6 -> 16, then two encoder layers of width 16 with 4 heads and a hidden width of 32."""
    return Model((batch, length, 6), 2 * batch * length * 6 * 16, 2 * encoder_layer(batch, length))


MODELS = {"mlp": MLP, "cnn": CNN, "transformer": transformer(3, 7)}
