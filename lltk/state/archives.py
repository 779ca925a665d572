"""The one archive in which a state file keeps other libraries' models: skops, or else a pickle."""

from contextlib import suppress
from typing import Any

from lltk.core.errors import LltkError, cause
from lltk.core.foreign import TRUST_ADVICE, is_untrusted
from lltk.state.vetting import doubts_about


def pack(models: list[Any]) -> tuple[list[str], bytes]:
    """The packages, types or parameters that need trust, and the archive: a pickle if any."""
    import cloudpickle

    doubts = {type(model).__module__.partition(".")[0] for model in models} - {"sklearn"}
    if not doubts:
        skops = _skops()
        doubts = {"sklearn"}
        with suppress(Exception):  # skops raises what it meets, at an object that it cannot write
            data = skops.dumps(models)
            if not (doubts := set(skops.get_untrusted_types(data=data)) or doubts_about(models)):
                return [], data
    try:
        return sorted(doubts), cloudpickle.dumps(models)
    except Exception as error:
        raise LltkError(f"a model can be neither saved nor pickled ({cause(error)})") from None


def unpack(doubts: list[str], data: bytes) -> list[Any]:
    """The models that `pack` was given. Without trust, skops reads them, and they are vetted."""
    if doubts and is_untrusted():
        raise LltkError(
            f"it holds pickled models ({', '.join(doubts)}), which could run code as they load. "
            + TRUST_ADVICE
        )
    try:
        if doubts:
            import cloudpickle

            return list(cloudpickle.loads(data))
        models = list(_skops().loads(data, trusted=[]))
    except LltkError:
        raise
    except Exception as error:
        raise LltkError(f"its models cannot be loaded ({cause(error)})") from None
    if is_untrusted() and (found := sorted(doubts_about(models))):
        raise LltkError(f"its models could name files or code ({', '.join(found)}). {TRUST_ADVICE}")
    return models


def _skops() -> Any:
    try:
        import skops.io
    except ImportError:
        raise LltkError(
            'scikit-learn models in a state file need skops: pip install "lltk-lifelong[models]"'
        ) from None
    return skops.io
