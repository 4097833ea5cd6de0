"""Trains a small convolutional network on random images. It knows nothing of GreenFlow."""

import keras
import numpy as np
from keras.layers import Conv2D, Dense, Flatten, MaxPooling2D

model = keras.Sequential(
    [
        keras.Input((32, 32, 3)),
        Conv2D(32, 3, activation="relu"),
        Conv2D(64, 3, activation="relu"),
        MaxPooling2D(),
        Conv2D(128, 3, activation="relu"),
        MaxPooling2D(),
        Flatten(),
        Dense(10, activation="softmax"),
    ]
)
model.compile("adam", "sparse_categorical_crossentropy")
images, labels = np.random.random((2048, 32, 32, 3)).astype("float32"), np.random.randint(10, size=2048)
model.fit(images, labels, batch_size=64, epochs=3, verbose=0)
