"""Lifelong learning: each task in a stream starts from what the earlier ones taught."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lltk.components import (
    BatchLearner,
    Bound,
    Certifier,
    Fit,
    GroundClass,
    Knowledge,
    Learner,
    MetaUpdater,
    OnlineLearner,
    Step,
)
from lltk.components.certifiers import QuestionPool, Turn
from lltk.components.context import Context
from lltk.components.knowledge import Curve, TaskLevel
from lltk.components.metas import BatchMetaUpdater, Forecaster
from lltk.components.oracles import Oracle, OutOfLabels, Rows, Waiting
from lltk.components.predictors import Predictor
from lltk.core.arrays import Array, padded
from lltk.core.batches import Batch
from lltk.core.errors import LltkError, UnmetNeed, cause, suggest
from lltk.core.forecasts import Forecast
from lltk.core.foreign import Foreign
from lltk.core.kernels import kernel
from lltk.core.losses import Loss, sign
from lltk.core.names import task_name
from lltk.core.nodes import Node, migration
from lltk.core.notices import Notice
from lltk.core.printable import Printable as _Printable
from lltk.core.private_rows import PrivateRows
from lltk.core.records import Certificate, Guarantee, Record, Result
from lltk.core.representations import Identity, Representation, Standardised
from lltk.core.results import Report
from lltk.core.specs import parse_spec
from lltk.core.state_types import state_type
from lltk.core.tasks import OracleTask, Task, check_aligned
from lltk.core.times import Clock, Season
from lltk.distances import Bracket, discrepancy, distance, majority_votes
from lltk.engine import Engine
from lltk.journal import fingerprints  # noqa: F401  (declares types that state files hold)
from lltk.numerics.gaussian import Gaussian
from lltk.numerics.hedge import Hedge
from lltk.numerics.wide_gaussian import WideGaussian
from lltk.predictions.effects import Effect
from lltk.predictions.explanations import Explanation
from lltk.registry.hooks import hookimpl
from lltk.registry.lookup import build, register, unregister

if TYPE_CHECKING:
    from lltk.comparing import compare
    from lltk.comparing.evaluations import Evaluation, evaluate
    from lltk.labelling import LabellingSession, QuestionSession
    from lltk.tables import read_frame, read_tasks, unsorted

__all__ = [
    "Array",
    "Batch",
    "BatchLearner",
    "BatchMetaUpdater",
    "Bound",
    "Bracket",
    "Certificate",
    "Certifier",
    "Clock",
    "Context",
    "Curve",
    "Effect",
    "Engine",
    "Evaluation",
    "Explanation",
    "Fit",
    "Forecast",
    "Forecaster",
    "Foreign",
    "Gaussian",
    "GroundClass",
    "Guarantee",
    "Hedge",
    "Identity",
    "Knowledge",
    "LabellingSession",
    "Learner",
    "LltkError",
    "Loss",
    "MetaUpdater",
    "Node",
    "Notice",
    "OnlineLearner",
    "Oracle",
    "OracleTask",
    "OutOfLabels",
    "Predictor",
    "PrivateRows",
    "QuestionPool",
    "QuestionSession",
    "Record",
    "Report",
    "Representation",
    "Result",
    "Rows",
    "Season",
    "Standardised",
    "Step",
    "Task",
    "TaskLevel",
    "Turn",
    "UnmetNeed",
    "Waiting",
    "WideGaussian",
    "build",
    "cause",
    "check_aligned",
    "compare",
    "discrepancy",
    "distance",
    "evaluate",
    "hookimpl",
    "kernel",
    "majority_votes",
    "migration",
    "padded",
    "parse_spec",
    "read_frame",
    "read_tasks",
    "register",
    "sign",
    "state_type",
    "suggest",
    "task_name",
    "unregister",
    "unsorted",
]

# These load on first use, so that `import lltk` stays light.
_LAZY = {
    "LabellingSession": "lltk.labelling",
    "QuestionSession": "lltk.labelling",
    "Evaluation": "lltk.comparing.evaluations",
    "compare": "lltk.comparing",
    "evaluate": "lltk.comparing.evaluations",
    "read_frame": "lltk.tables",
    "read_tasks": "lltk.tables",
    "unsorted": "lltk.tables",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(_LAZY[name]), name)
    if name == "__version__":
        return import_module("importlib.metadata").version("lltk-lifelong")
    raise AttributeError(f"module 'lltk' has no attribute {name!r}")


Task._read_frame = lambda X, y: __getattr__("read_frame")(X, y)
_Printable._write = lambda found: import_module("lltk.reports.display").text_of(found)
