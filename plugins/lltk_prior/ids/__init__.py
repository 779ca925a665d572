"""The effects of ids: columns of too many categories for an indicator each."""

from lltk_prior.ids.effects import CrossedEffects

__all__ = ["CrossedEffects"]
