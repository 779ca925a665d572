"""The base of the candidates that run another meta-updater on a transformed target."""

from __future__ import annotations

from abc import abstractmethod

import attrs

from lltk import Context, MetaUpdater


@attrs.frozen
class Transformed(MetaUpdater):
    """Run `inner` in a context of its own. Users see only the transformation's name."""

    inner: MetaUpdater

    def __str__(self) -> str:
        return self.name

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        self._context(ctx).check()

    @abstractmethod
    def _context(self, ctx: Context) -> Context:
        """The context that `inner` runs in."""
