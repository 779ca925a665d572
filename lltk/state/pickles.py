"""Pickled engines. They name lltk's classes as a state file does, so no move can break them."""

import sys
from importlib.machinery import ModuleSpec
from io import BytesIO
from typing import Any

from lltk.core.errors import LltkError
from lltk.state.codec import decode, encode
from lltk.state.upgrading import FORMAT, require_known


def to_pickle(content: dict[str, Any]) -> dict[str, Any]:
    """An engine's content as JSON, bytes, and the other libraries' objects that it holds."""
    foreign: list[Any] = []
    document, buffers = encode(content, foreign)
    return {"format": FORMAT, "document": document, "data": b"".join(buffers), "foreign": foreign}


def from_pickle(pickled: dict[str, Any]) -> dict[str, Any]:
    """The content that `to_pickle` was given, in this version or an earlier one."""
    try:
        if "format" not in pickled:
            from lltk.state.old_pickles import content_of

            return content_of(pickled)
        require_known(format := pickled["format"])
        data = BytesIO(pickled["data"])
        return dict(decode(pickled["document"], data, format, foreign=pickled["foreign"]))
    except LltkError as error:
        raise LltkError(f"Cannot unpickle the engine: {str(error).rstrip('.')}.") from None


class _GoneModules:
    """Asked only when an import is about to fail: an old pickle may name a module that is gone."""

    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> ModuleSpec | None:
        if not name.startswith("lltk"):
            return None
        from lltk.state.old_pickles import spec_of

        return spec_of(name)


sys.meta_path.append(_GoneModules)
