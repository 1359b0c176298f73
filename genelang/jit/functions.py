"""What generated expressions call. Each has the limit that its formula would lose at zero."""

import math

from genelang.jit.decorators import routine
from genelang.model.overflow import ORDINARY


@routine
def power(base: float, exponent: float, logs: float) -> float:
    """base^exponent · log(base)^logs: a power and its derivatives by the exponent."""
    # These two are the commonest Hill exponents, and far quicker so.
    value = base * base if exponent == 2 else base if exponent == 1 else math.pow(base, exponent)
    return value if logs == 0 or value == 0 else value * math.pow(math.log(base), logs)


@routine
def scale(log_size: float) -> float:
    """The logarithm of a factor to take out of a sum: 0 unless the sum might overflow. See `model.overflow`."""
    return log_size if ORDINARY < abs(log_size) < math.inf else 0.0


@routine
def chain(inner: float, outer: float) -> float:
    """A product of the chain rule: zero where the inner function does not move, however steep the outer one."""
    return 0.0 if inner == 0 else inner * outer
