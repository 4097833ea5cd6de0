"""The hook's count, TensorFlow's profiler's and the closed form, side by side.

    python -m tests.benchmarks.tensorflow_accuracy

The profiler gets the graph's definition, and a full trace of the very run that the hook counted.
"""

import contextlib
import io
import os
import tempfile

import greenflow_hook
from tests.hook.tensorflow import networks
from tests.hook.tensorflow.networks import data, labels

PRODUCTS = ("MatMul", "BatchMatMul", "Conv2D", "Einsum")


def profile(v1, graph, trace, products_only):
    options = {**v1.profiler.ProfileOptionBuilder.float_operation(), "output": "none"}
    node, flops = v1.profiler.profile(graph, trace, cmd="op", options=options), 0
    while node.children:  # one type of op at each depth
        node = node.children[0]
        flops += node.float_ops if not products_only or node.name.startswith(PRODUCTS) else 0
    return flops


def compare(name, closed_form, build, products_only=False, control_flow=2):
    import tensorflow as tf

    v1 = tf.compat.v1
    (v1.enable_control_flow_v2 if control_flow == 2 else v1.disable_control_flow_v2)()
    with tf.Graph().as_default() as graph, v1.Session() as session:
        fetches, feeds = build(tf)
        session.run(v1.global_variables_initializer())
        before, trace = greenflow_hook.totals(), v1.RunMetadata()
        session.run(fetches, feeds, v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE), trace)
        after = greenflow_hook.totals()
    ours = after.matrix - before.matrix + (0 if products_only else after.other - before.other)
    with contextlib.redirect_stderr(io.StringIO()):
        theirs = [profile(v1, graph, each, products_only) for each in (None, trace)]
    print(f"| {name} | {closed_form:,} | {ours:,} | {theirs[0]:,} | {theirs[1]:,} |", flush=True)
    return ours == closed_form


def lstm(steps):
    def build(tf):
        x = tf.compat.v1.placeholder(tf.float32, [1, 8])
        return networks.lstm_loop(x, steps), {x: data(1, 8)}

    return build


def branch(tf):
    x, wide = tf.compat.v1.placeholder(tf.float32, [1, 64]), tf.compat.v1.placeholder(tf.bool, [])
    return tf.cond(wide, lambda: x @ data(64, 64), lambda: x @ data(64, 8)), {x: data(1, 64), wide: False}


def unknown_dimensions(tf):
    x = tf.compat.v1.placeholder(tf.float32, [None, None, 64])
    return x @ data(64, 64) + data(64), {x: data(4, 50, 64)}


def model(network, sample, training):
    def build(tf):
        import tf_keras

        x = tf.compat.v1.placeholder(sample.dtype, sample.shape)
        layers = network(tf_keras)
        output = layers(x, training=training)
        return [output, tf.gradients(output, layers.trainable_weights) if training else []], {x: sample}

    return build


def main():
    print("| Program | Closed form | GreenFlow | Profiler | Profiler with a trace |\n|---|--:|--:|--:|--:|")
    exact = [
        compare(f"LSTM cell x {steps}, v{version} loop", networks.LSTM_STEP * steps, lstm(steps), control_flow=version)
        for version, steps in ((1, 1), (1, 10), (1, 100), (2, 100))
    ]
    exact += [
        compare(f"Smaller branch of a v{version} cond", 2 * 64 * 8, branch, control_flow=version) for version in (1, 2)
    ]
    exact.append(compare("Dense layer, unknown dimensions", 200 * (2 * 64 * 64 + 64), unknown_dimensions))
    for name, network, flops, sample in (
        ("LeNet-5", networks.lenet5, networks.LENET5, data(1, 32, 32, 1)),
        ("AlexNet", networks.alexnet, networks.ALEXNET, data(1, 227, 227, 3)),
        ("ResNet-50", networks.resnet50, networks.RESNET50, data(1, 224, 224, 3)),
        ("BERT-style encoder", networks.bert, networks.bert_flops(16), labels(50, 1, 16)),
    ):
        exact.append(compare(f"{name}, forward", flops.forward, model(network, sample, False), products_only=True))
        exact.append(compare(f"{name}, training", flops.training, model(network, sample, True), products_only=True))
    assert all(exact), "a count differs from its closed form"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(GREENFLOW_SOCKET=f"{folder}/none.sock", TF_CPP_MIN_LOG_LEVEL="3")
        greenflow_hook.start()
        main()
