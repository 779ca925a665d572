"""Checks of what a plugin offers, and of what a component says about itself."""

import inspect

import attrs

from lltk.components.base import has_family
from lltk.core.errors import UnmetNeed, suggest
from lltk.core.losses import LOSSES
from lltk.registry.loading import KINDS
from lltk.testing.assertions import NotApplicable, RuleViolation, require
from lltk.testing.rules import EVERY_KIND, inspection
from lltk.testing.runs import fixed_rows
from lltk.testing.subjects import Subject


@inspection("plugin", needs=())
def plugin_loads(subject: Subject) -> None:
    """The plugin imports, and each of its hooks offers complete components."""
    require(not subject.plugin.failures, " ".join(subject.plugin.failures))


@inspection(*EVERY_KIND, needs=())
def options_declared(subject: Subject) -> None:
    """Each annotated attribute is an option of an attrs class, and no declaration is one."""
    assert subject.cls
    fields, base = attrs.fields_dict(subject.cls), KINDS[subject.kind].base
    if "__attrs_attrs__" not in vars(subject.cls):
        for name, annotation in inspect.get_annotations(subject.cls).items():
            require(
                "ClassVar" in str(annotation) or hasattr(base, name),
                f"Users cannot set {name}, because the class lacks the decorator @attrs.frozen.",
            )
    require("name" not in fields, "Its annotation makes `name` an option. Write name = ….")


@inspection(*EVERY_KIND, needs=())
def can_run(subject: Subject) -> None:
    """It accepts some run, and each that it names in `example_runs`."""
    try:
        require(subject.runs, "No installed meta-updater runs. Name a run in its example_runs.")
    except UnmetNeed as need:
        raise RuleViolation(f"No run was accepted: {need} Name one in its example_runs.") from None


@inspection(*EVERY_KIND)
def refuses_other_losses(subject: Subject) -> None:
    """The `losses` that it declares exist, and `check` refuses every other with `UnmetNeed`."""
    run = subject.runs[0]
    declared = run.component.losses
    if declared is None:
        raise NotApplicable("It takes every loss.")
    require(not isinstance(declared, str), f"losses must be a tuple, such as ({declared!r},).")
    for name in declared:
        require(name in LOSSES, f"There is no loss {name!r}. {suggest(name, LOSSES)}")
    for name in LOSSES:
        if name in declared or not has_family(run.component, LOSSES[name]):
            continue
        ctx = attrs.evolve(run, loss=LOSSES[name]).context(fixed_rows(1, run.widths[0]))
        try:
            run.component.check(ctx)
        except UnmetNeed:
            continue
        raise RuleViolation(f"It accepts the {name} loss. Does its check call super().check(ctx)?")
