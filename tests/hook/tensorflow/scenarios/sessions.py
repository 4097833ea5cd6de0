import contextlib

import numpy as np
import tensorflow as tf

from tests.hook.tensorflow.networks import LSTM_STEP, MLP, data, labels, lstm_loop

v1 = tf.compat.v1
W = data(8, 8) / 3
ROW = 2 * 8 * 8  # one row times W


@contextlib.contextmanager
def session_with(control_flow_version):
    (v1.enable_control_flow_v2 if control_flow_version == 2 else v1.disable_control_flow_v2)()
    with tf.Graph().as_default(), v1.Session() as session:
        v1.set_random_seed(1)
        yield session


def lstm_cell(run):
    for version in (1, 2):
        with session_with(version) as session:
            steps = v1.placeholder(tf.int32, [])
            output = lstm_loop(tf.constant(data(1, 8)), steps)
            for count in (0, 1, 10, 100):
                with run.expect(matrix=1024 * count, other=(LSTM_STEP - 1024) * count):
                    run.keep(session.run(output, {steps: count}))


def training(run):
    with session_with(1) as session:
        x, y = v1.placeholder(tf.float32, [None, 12]), v1.placeholder(tf.int32, [None])
        first, second = v1.Variable(data(12, 16), use_resource=False), v1.Variable(data(16, 5), use_resource=True)
        hidden = tf.nn.dropout(tf.nn.relu(x @ first), 0.1)
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, hidden @ second))
        step, initialise = v1.train.AdamOptimizer().minimize(loss), v1.global_variables_initializer()
        session.graph.finalize()
        before = session.graph.as_graph_def()
        session.run(initialise)
        for batch in (4, 7):
            feeds = {x: data(batch, 12), y: labels(5, batch)}
            with run.expect(matrix=batch * 3 * MLP.forward):  # `minimize` makes the input's gradient run too
                run.keep(session.run([step, loss], feeds)[1])
            with run.expect(matrix=batch * MLP.forward):
                run.keep(session.run(loss, feeds))
        with run.expect(matrix=3 * 2 * 16 * 5):  # what comes before a fed tensor does not run
            run.keep(session.run(loss, {hidden: data(3, 16), y: labels(5, 3)}))
        assert session.graph.as_graph_def() == before


def _nested(x, trips, weights):
    def body(i, x):
        def inner():
            return tf.while_loop(lambda j, _: j < i, lambda j, x: (j + 1, x @ weights), [0, x])[1]

        return i + 1, tf.cond(tf.equal(i % 3, 0), inner, lambda: tf.sin(x))

    return tf.while_loop(lambda i, _: i < trips, body, [0, tf.cond(trips > 5, lambda: x @ weights, lambda: x)])[1]


def nested_control_flow_and_its_gradient(run):
    for version in (1, 2):
        with session_with(version) as session:
            x, trips, weights = v1.placeholder(tf.float32, [None, 8]), v1.placeholder(tf.int32, []), tf.constant(W)
            y = _nested(x, trips, weights)
            gradients = tf.gradients(y, [x, weights])
            for count, products in ((0, 0), (4, 3), (7, 1 + 3 + 6)):
                feeds = {x: data(2, 8), trips: count}
                with run.expect(matrix=products * 2 * ROW):
                    run.keep(session.run(y, feeds))
                with run.expect(matrix=3 * products * 2 * ROW):
                    run.keep(session.run([y, gradients], feeds))


def growing_loop_and_mask(run):
    for version in (1, 2):
        with session_with(version) as session:
            x, mask = v1.placeholder(tf.float32, [None, 8]), v1.placeholder(tf.bool, [None])
            shapes = [tf.TensorShape([]), tf.TensorShape([None, 8])]
            start = [0, tf.boolean_mask(x, mask)]
            y = tf.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, tf.concat([x, x @ W], 0)), start, shapes)[1] @ W
            with run.expect(matrix=(2 + 4 + 8 + 16) * ROW):
                run.keep(session.run(y, {x: data(3, 8), mask: [True, False, True]}))


def unfetched_loop_variables_do_not_run(run):
    for version in (1, 2):
        with session_with(version) as session:
            x = v1.placeholder(tf.float32, [2, 8])
            _, a, b = tf.while_loop(lambda i, *_: i < 4, lambda i, a, b: (i + 1, a @ W, b @ W @ W), [0, x, x])
            for fetch, products in ((a, 4), (b, 8), ([a, b], 12)):
                with run.expect(matrix=products * 2 * ROW):
                    run.keep(session.run(fetch, {x: data(2, 8)}))


def graph_that_grows_between_runs(run):
    for version in (1, 2):
        with session_with(version) as session:
            state = v1.Variable(data(2, 8))
            session.run(state.initializer)
            for trips in (1, 2, 3):
                with tf.control_dependencies([state.assign(state @ W)]), v1.colocate_with(state):
                    y = tf.map_fn(lambda _, state=state: tf.function(tf.matmul)(state, W), tf.zeros([trips]))
                with run.expect(matrix=(1 + trips) * 2 * ROW):
                    run.keep(session.run(y))


def imported_graph(run):
    for version in (1, 2):
        with session_with(version) as session:
            x, trips = v1.placeholder(tf.float32, [None, 8], "x"), v1.placeholder(tf.int32, [], "trips")
            tf.identity(_nested(x, trips, tf.constant(W)), "y")
            definition = session.graph.as_graph_def()
        with session_with(version) as session:
            tf.import_graph_def(definition, name="")
            with run.expect(matrix=(1 + 3 + 6) * 2 * ROW):
                run.keep(session.run("y:0", {"x:0": data(2, 8), "trips:0": 7}))


def callables(run):
    with session_with(1) as session:
        x = v1.placeholder_with_default(data(2, 8), [None, 8])
        y = _nested(x, tf.constant(4), tf.constant(W))
        with run.expect(matrix=3 * 2 * ROW):
            run.keep(session.make_callable(y)())
        with run.expect(matrix=3 * 5 * ROW):
            run.keep(session.make_callable(y, [x])(data(5, 8)))
        with run.expect(matrix=0, uncounted={"Session.partial_run": 1}):
            run.keep(session.partial_run(session.partial_run_setup([y], [x]), y, {x: data(5, 8)}))


def keras2_in_graph_mode(run):
    import tf_keras

    for version in (1, 2):
        with session_with(version):
            tf_keras.utils.set_random_seed(1)
            layers = tf_keras.layers
            model = tf_keras.Sequential(
                [layers.Embedding(9, 6), layers.SimpleRNN(8, return_sequences=True), layers.Dense(5)]
            )
            model.compile(tf_keras.optimizers.legacy.SGD(), "mse")
            with run.expect(matrix=10 * 3 * 4 * (2 * 8 * (6 + 8) + 2 * 8 * 5)):
                model.fit(labels(9, 10, 4), data(10, 4, 5), batch_size=4, shuffle=False, verbose=0)
            run.keep(model.get_weights())


def function_defined_the_old_way(run):
    from tensorflow.python.framework.function import Defun

    with session_with(1) as session:
        x = v1.placeholder(tf.float32, [None, 8])
        y = Defun(tf.float32, func_name="first_row")(
            lambda x: tf.matmul(tf.boolean_mask(tf.reshape(x, [-1, 8]), [True, False]), W)
        )(x)
        with run.expect(matrix=2 * ROW):
            run.keep(session.run(tf.matmul(y, W), {x: data(2, 8)}))


def errors_are_the_programs_own(run):
    for version in (1, 2):
        with session_with(version) as session:
            x, taken = v1.placeholder(tf.float32, [None, None]), v1.placeholder(tf.bool, [])
            y = tf.cond(taken, lambda x=x: x @ W, lambda x=x: x)
            with run.expect(matrix=0, uncounted={"interrupted_call": 1}):
                try:
                    session.run(y, {x: np.ones((2, 3)), taken: True})
                except tf.errors.InvalidArgumentError as error:
                    message = error.message
            assert "greenflow" not in message
            run.keep(message[message.index("Matrix size") :].splitlines()[0])


def name_that_was_a_scope_before(run):
    with session_with(2) as session:
        x = tf.constant(data(2, 8), name="layer/input")
        session.run(x)
        with run.expect(matrix=2 * ROW):
            run.keep(session.run(tf.matmul(x, W, name="layer/")))


def loop_test_with_a_branch(run):
    def test(i, x):
        return tf.cond(i < 3, lambda: tf.reduce_max(x @ W) < 1e9, lambda: False)

    for version in (1, 2):
        with session_with(version) as session:
            x = v1.placeholder(tf.float32, [None, 8])
            y = tf.while_loop(test, lambda i, x: (i + 1, tf.sin(x)), [0, x])[1]
            with run.expect(matrix=3 * 2 * ROW):
                run.keep(session.run(y, {x: data(2, 8)}))


def both_kinds_of_control_flow_in_one_graph(run):
    with session_with(1) as session:
        x, trips = v1.placeholder(tf.float32, [None, 8]), v1.placeholder(tf.int32, [])
        inner = tf.function(_nested, autograph=False)
        y = tf.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, inner(x, trips, W)), [0, x])[1]
        with run.expect(matrix=2 * 3 * 2 * ROW):
            run.keep(session.run(y, {x: data(2, 8), trips: 4}))


def old_recurrent_layer_with_lengths(run):
    import tf_keras

    with session_with(1) as session:
        x, lengths = v1.placeholder(tf.float32, [None, None, 8]), v1.placeholder(tf.int32, [None])
        cell = tf_keras.layers.SimpleRNNCell(8, kernel_initializer="ones", recurrent_initializer="identity")
        outputs, _ = v1.nn.dynamic_rnn(cell, x, lengths, dtype=tf.float32)
        gradients = tf.gradients(outputs, [x, *cell.weights])
        session.run(v1.global_variables_initializer())
        with run.expect(matrix=3 * 4 * 2 * 3 * ROW):  # it stops at the longest sequence
            run.keep(session.run([outputs, gradients], {x: data(3, 6, 8), lengths: [2, 4, 1]}))
