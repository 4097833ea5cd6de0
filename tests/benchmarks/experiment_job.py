"""experiment_job.py NETWORK BATCH STEPS: trains on random inputs, says so, and waits to be looked at."""

import sys

import keras
import numpy as np

from tests.hook.tensorflow import networks

batch, steps = map(int, sys.argv[2:])
keras.utils.set_random_seed(0)
model = getattr(networks, sys.argv[1])(keras)
model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
images = np.random.random((batch, *model.input_shape[1:])).astype("float32")
labels = np.random.randint(model.output_shape[1], size=batch)
for _ in range(steps):
    model.train_on_batch(images, labels)
print("trained", flush=True)
input()
