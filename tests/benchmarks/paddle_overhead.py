"""What the hook adds to a Paddle transformer's training step, in the dynamic graph and under `to_static`."""

import contextlib
import sys

import paddle
from paddle import nn
from paddle.jit.dy2static.pir_partial_program import PartialProgramLayer

import greenflow_hook
from tests.frameworks import timing


def wrapped_places():
    modules = [module for name, module in sys.modules.items() if name.partition(".")[0] == "paddle"]
    return [
        (owner, name)
        for owner in [*modules, paddle.Tensor]
        for name, value in vars(owner).items()
        if type(value) is type(wrapped_places) and "greenflow_hook" in value.__code__.co_filename
    ]


@contextlib.contextmanager
def unhooked(places):
    counted = vars(PartialProgramLayer)["run_impl"]
    PartialProgramLayer.run_impl = staticmethod(counted.__func__.__wrapped__)
    with timing.unwrapped(places):
        yield
    PartialProgramLayer.run_impl = counted


def measure(title, prepare):
    model = prepare(nn.Sequential(*(nn.TransformerEncoderLayer(192, 4, 768, dropout=0.0) for _ in range(2))))
    optimiser, x = paddle.optimizer.AdamW(parameters=model.parameters()), paddle.randn([2, 64, 192])

    def step():
        optimiser.clear_grad()
        model(x).square().mean().backward()
        optimiser.step()

    places = wrapped_places()
    arms = {
        "plain": lambda: unhooked(places),
        "plain again": lambda: unhooked(places),
        "greenflow": contextlib.nullcontext,
    }
    percents = timing.print_overheads(title, timing.compare(step, arms, rounds=100))
    timing.print_verdict("at most 2%", percents["greenflow"] <= 2)


if __name__ == "__main__":
    timing.steady()
    greenflow_hook.FlopsCounter().start()
    measure("Paddle transformer step with AdamW", lambda model: model)
    measure("The same under to_static", lambda model: paddle.jit.to_static(model, full_graph=True))
