"""What each TensorFlow op costs. This package needs no TensorFlow."""

from fnmatch import fnmatchcase

from greenflow_hook.tensorflow.formulas import arithmetic, layers, numerical, products, unpriced
from greenflow_hook.tensorflow.formulas.rule import Rule

FAMILIES = {
    "Matrix products": products.PRODUCTS,
    "Convolutions": products.CONVOLUTIONS,
    "Fused recurrent layers": products.RECURRENT,
    "Elementwise": arithmetic.ELEMENTWISE,
    "Activations": arithmetic.ACTIVATIONS,
    "Reductions": arithmetic.REDUCTIONS,
    "Sparse": arithmetic.SPARSE,
    "Updates": arithmetic.UPDATES,
    "Optimisers": arithmetic.OPTIMISERS,
    "Normalisation and softmax": layers.NORMALISATION,
    "Pooling and resizing": layers.POOLING,
    "Fourier transforms": numerical.FOURIER,
    "Linear algebra": numerical.LINEAR_ALGEBRA,
}
RULES: dict[str, Rule] = {op: rule for family in FAMILIES.values() for op, rule in family.items()}


def listed_free(op: str) -> bool:
    return any(fnmatchcase(op, pattern) for pattern in unpriced.FREE)


def listed_uncounted(op: str) -> bool:
    return any(fnmatchcase(op, pattern) for pattern in unpriced.UNCOUNTED)
