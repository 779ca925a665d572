"""Build another library's model from text, and run it so that its warnings are logged once."""

import logging
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from inspect import signature
from pkgutil import resolve_name
from typing import Any

import attrs

from lltk import Foreign, LltkError, cause, parse_spec, state_type, suggest

FEW_ROWS = 50
"""With fewer rows than this a model is expected to struggle, and its warnings are dropped."""

_logged: set[tuple[str, type]] = set()
_warnings_lock = threading.RLock()  # the warning filters belong to the whole process


@state_type("lltk_adapters.SavedModel", dump=lambda own: fields(own, "model"))
@attrs.frozen(eq=False)
class SavedModel:
    """An option as a state file holds it: the unfitted `model`, and the `text` that stood for it.

    The text is only shown and compared, so loading imports nothing that it names.
    """

    text: str
    model: Any

    def __str__(self) -> str:
        return self.text

    def __eq__(self, other: object) -> bool:
        return self.text == _text(other)

    def __hash__(self) -> int:
        return hash(self.text)


def fields(state: Any, foreign: str) -> dict[str, Any]:
    """An attrs object's fields for a state file, with the model in the field `foreign` marked."""
    own = attrs.asdict(state, recurse=False)
    return own | {foreign: Foreign(own[foreign])}


def names_code(specs: Iterable[object]) -> bool:
    """Whether any of these options is other than a saved model, a list of those, or None."""
    return any(
        names_code(spec)
        if isinstance(spec, list | tuple)
        else not isinstance(spec, SavedModel | None)
        for spec in specs
    )


def _text(spec: object) -> str:
    return one_line(getattr(spec, "__name__", spec))


@attrs.frozen
class Library:
    """Builds the models of one `package` from text such as `package.Class:key=value`.

    Its models are recognised by having `method`, and error messages suggest `example`. `pipeline`
    is the dotted path of what joins several steps into one model.
    """

    package: str
    method: str
    example: str
    pipeline: str

    def build(self, spec: object) -> Any:
        """The model for a dotted path with options, a class, an object, or a list of steps."""
        if isinstance(spec, list | tuple) and spec:
            return resolve_name(self.pipeline)(*map(self.build, spec))
        if isinstance(spec, SavedModel):
            return spec.model
        path, options = parse_spec(spec) if isinstance(spec, str) else (None, {})
        found = spec if path is None else self._find(path)
        if not hasattr(found, self.method):
            raise LltkError(
                f"{spec!r} is not a model such as {self.example}: it has no {self.method} method."
            )
        return self._instantiate(found, options)

    def saved(self, spec: object, built: Any = None) -> Any:
        """The form of `spec` for a state file, given the model that was `built` from it, if any."""
        if isinstance(spec, list | tuple):
            return tuple(map(self.saved, spec))
        if spec is None:
            return None
        return SavedModel(_text(spec), self.build(spec) if built is None else built)

    def _find(self, path: str) -> Any:
        try:
            return resolve_name(path)
        except Exception as error:
            raise LltkError(f"Cannot import {path} ({cause(error)}). {self._hint(path)}") from error

    def _hint(self, path: str) -> str:
        parent, _, name = path.rpartition(".")
        try:
            members = vars(resolve_name(parent))
        except Exception:
            members = {}
        if models := [key for key, member in members.items() if hasattr(member, self.method)]:
            return suggest(name, models)
        return f"Give a full path, such as {self.example}. Your own modules go on PYTHONPATH."

    def _instantiate(self, found: Any, options: dict[str, Any]) -> Any:
        if not isinstance(found, type):
            if options:
                raise LltkError(f"{found} is an object, and only a class takes parameters.")
            return found
        parameters = signature(found).parameters
        if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
            for key in options:
                if key not in parameters:
                    hint = suggest(key, parameters)
                    raise LltkError(f"{found.__name__} has no parameter {key!r}. {hint}")
        arguments = {key: self._argument(value) for key, value in options.items()}
        try:
            return found(**arguments)
        except Exception as error:
            raise LltkError(f"Cannot build {found.__name__} ({cause(error)}).") from error

    def _argument(self, value: Any) -> Any:
        """A parameter's value. A path into the package is built, as an inner model would be."""
        if isinstance(value, tuple):
            return [self._argument(item) for item in value]
        if isinstance(value, str) and value.startswith(f"{self.package}."):
            path, options = parse_spec(value)
            return self._instantiate(self._find(path), options)
        return value


def log_once(model: object, rows: int, problem: Exception, outcome: str) -> None:
    """Log a model's first problem of each type."""
    if rows >= FEW_ROWS and (key := (one_line(model), type(problem))) not in _logged:
        _logged.add(key)
        logging.getLogger("lltk").warning(
            "%s, on %d rows: %s %s", one_line(model), rows, cause(problem), outcome
        )


@contextmanager
def guarded(model: object, rows: int) -> Iterator[None]:
    """Run a model that has `rows` rows. Warnings become notices, and errors name the model."""
    with _warnings_lock, warnings.catch_warnings(record=True, action="always") as caught:
        try:
            yield
        except Exception as error:
            raise LltkError(f"{one_line(model)} failed. {cause(error)}") from error
    for warning in caught:
        if isinstance(warning.message, Warning):
            log_once(model, rows, warning.message, "(Further warnings like it are not shown.)")


def one_line(model: object) -> str:
    """A model as its library prints it, on one line."""
    return " ".join(str(model).split())
