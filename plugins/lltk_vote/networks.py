"""Section 4.2: votes over halfspaces are a neural network, with signs as its activations."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import attrs
import numpy as np
from numpy.typing import ArrayLike

from lltk import Array, Context, Engine, LltkError, sign, task_name


@attrs.frozen(eq=False)
class Network:
    """A `hidden` layer that all tasks share, and `outputs` for each certified task.

    Attributes
    ----------
    hidden
        The units' weights, of shape (units, d).
    outputs
        By task, a weight for each unit and then a bias, which is the constant voter's weight.
    """

    hidden: Array
    outputs: Mapping[str, Array]

    def predict(self, task: object, X: ArrayLike) -> Array:
        """sign(sign(X·hiddenᵀ)·weights + bias), where sign(0) is +1, for rows X of shape (n, d)."""
        rows, width = np.asarray(X, dtype=np.float64), self.hidden.shape[1]
        if (name := task_name(task)) not in self.outputs:
            raise LltkError(f"The network has no output for {name!r}: it is not certified.")
        if rows.ndim != 2 or rows.shape[1] != width:
            raise LltkError(
                f"The network takes rows of {width} columns, not an array of shape {rows.shape}. "
                "For a table, pass engine.encode(rows)."
            )
        output = self.outputs[name]
        return sign(sign(rows @ self.hidden.T) @ output[:-1] + output[-1])


@runtime_checkable
class _ExportsNetwork(Protocol):
    def network(self, state: Any, memories: Mapping[str, Any], ctx: Context) -> Network: ...


def network(engine: Engine) -> Network:
    """The network that makes this engine's predictions.

    Parameters
    ----------
    engine
        One that runs `vote` over halfspaces, or another meta-updater with a method
        `network(state, memories, ctx)`.
    """
    state, memories, ctx = engine.inspect()
    if not isinstance(ctx.meta, _ExportsNetwork):
        raise LltkError(f"{ctx.meta.name} does not learn a network. Use vote, over halfspaces.")
    return ctx.meta.network(state, memories, ctx)
