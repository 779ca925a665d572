"""Two standard baselines, ELLA and Reptile. The plugin uses only public names, as yours would."""

import lltk
from lltk_transfer.ella import Ella
from lltk_transfer.reptile import Reptile

__all__ = ["Ella", "Reptile"]


@lltk.hookimpl
def lltk_meta_updaters() -> list[type[lltk.MetaUpdater]]:
    return [Ella, Reptile]
