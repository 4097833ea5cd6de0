import keras
import tensorflow as tf

from tests.hook.tensorflow import networks
from tests.hook.tensorflow.networks import compiled, data, labels


def _forward_and_training_step(run, build, flops, *sample):
    model = compiled(keras, build)
    x, y = data(1, *sample), labels(10, 1)
    with run.expect(matrix=flops.forward):
        run.keep(model.predict_on_batch(x))
    with run.expect(matrix=flops.training):
        run.keep(model.train_on_batch(x, y), model.get_weights())


def lenet5(run):
    _forward_and_training_step(run, networks.lenet5, networks.LENET5, 32, 32, 1)


def alexnet(run):
    _forward_and_training_step(run, networks.alexnet, networks.ALEXNET, 227, 227, 3)


def resnet50(run):
    _forward_and_training_step(run, networks.resnet50, networks.RESNET50, 224, 224, 3)


def bert(run):
    model = compiled(keras, networks.bert, "adam")
    for batch, length in ((2, 5), (3, 9), (1, 16)):
        tokens, flops = labels(50, batch, length), networks.bert_flops(length)
        with run.expect(matrix=batch * flops.forward):
            run.keep(model(tokens))
        with run.expect(matrix=batch * flops.training):
            run.keep(model.train_on_batch(tokens, tokens))
    with run.expect(matrix=flops.training):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model(tokens, training=True))
        run.keep(tape.gradient(loss, model.trainable_weights)[1:], model.get_weights())
