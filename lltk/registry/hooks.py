"""The hooks. A plugin implements any of them, and returns classes."""

from collections.abc import Iterable

import pluggy

from lltk.components import Bound, GroundClass, Learner, MetaUpdater
from lltk.components.ids import IdEffects

hookspec = pluggy.HookspecMarker("lltk")
hookimpl = pluggy.HookimplMarker("lltk")


@hookspec
def lltk_ground_classes() -> Iterable[type[GroundClass]]:
    """Announce families of hypotheses."""
    return ()


@hookspec
def lltk_learners() -> Iterable[type[Learner]]:
    """Announce within-task learners."""
    return ()


@hookspec
def lltk_meta_updaters() -> Iterable[type[MetaUpdater]]:
    """Announce ways to carry knowledge from task to task."""
    return ()


@hookspec
def lltk_bounds() -> Iterable[type[Bound]]:
    """Announce calculators that turn a run's record into a guarantee."""
    return ()


@hookspec(firstresult=True)
def lltk_id_effects() -> type[IdEffects] | None:
    """Announce the model that gives ids their effects. That of the plugin loaded last is used."""
    return None
