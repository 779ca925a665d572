"""How a learner starts from shared weights: their score is its representation's offset."""

import attrs

from lltk import Array, Representation, state_type


@state_type("lltk_transfer.Start")
@attrs.frozen(eq=False)
class Start(Representation):
    """The offset z·`weights`, with the features z·`basis`, or z itself where there is no basis.

    A learner that begins at 0 and has reached δ then stands at the weights `weights` + `basis`·δ.
    """

    weights: Array
    basis: Array | None = None

    def __call__(self, X: Array) -> tuple[Array, Array]:
        return X if self.basis is None else X @ self.basis, X @ self.weights
