"""What the rows so far say of each category, in an immutable map that is cheap to update."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from lltk import Array, state_type

_FIELDS = 3
_Layer = tuple[dict[str, int], Array]  # each key's row, and the rows


@state_type("lltk.Sites")
@attrs.frozen(eq=False)
class Sites:
    """For each key, a Gaussian likelihood of its effect: the *site* of expectation propagation.

    A site is a precision, that precision times the mean, and the prior variance at its last update.

    Newer `layers` hide older ones, and a layer is merged into the one before once it is half as
    large. So an update copies each of its keys a logarithmic number of times, on average, and
    leaves the earlier map as it was.
    """

    layers: tuple[_Layer, ...] = ()

    def of(self, keys: Sequence[str]) -> Array:
        """The sites of these keys, of shape (keys, 3). An unknown key has zeros."""
        sites = np.zeros((len(keys), _FIELDS))
        for index, rows in self.layers:
            if found := [(k, index[key]) for k, key in enumerate(keys) if key in index]:
                places, sources = np.array(found).T
                sites[places] = rows[sources]
        return sites

    def keys(self) -> list[str]:
        return list({key: None for index, _ in self.layers for key in index})

    def updated(self, keys: Sequence[str], sites: Array) -> Sites:
        """The map with new `sites` for these distinct keys."""
        layers, (index, rows) = list(self.layers), ({key: k for k, key in enumerate(keys)}, sites)
        while layers and 2 * len(index) >= len(layers[-1][0]):
            older, older_rows = layers.pop()
            merged = older.copy()
            places = [merged.setdefault(key, len(merged)) for key in index]
            both = np.concatenate([older_rows, np.empty((len(merged) - len(older), _FIELDS))])
            both[places] = rows
            index, rows = merged, both
        return Sites((*layers, (index, rows)))
