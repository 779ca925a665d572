"""Turn texts into vectors, with a pretrained sentence model in ONNX form."""

from __future__ import annotations

import hashlib
import json
import logging
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from lltk.core.arrays import Array
from lltk.core.errors import LltkError, cause
from lltk.tables.embeddings import EmbeddingCache

log = logging.getLogger(__name__)

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_DEFAULT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"

_TOKENIZER = "tokenizer.json"
_NETWORK = "onnx/model.onnx"
_POOLING = "1_Pooling/config.json"  # where sentence-transformers describes it
_OWN = "sentence_embedding"  # the output of a network that pools by itself
_POOLINGS: dict[str, Callable[[Array], Array]] = {  # each takes the shape (texts, tokens, width)
    "mean": lambda tokens: tokens.mean(axis=1),
    "cls": lambda tokens: tokens[:, 0],
    "max": lambda tokens: tokens.max(axis=1),
    "lasttoken": lambda tokens: tokens[:, -1],
}
# How ONNX names a file of weights: the key "location", the length of the name, and the name.
_LOCATION = re.compile(rb"\n\x08location\x12([\x01-\x7f])")
_MOST_TOKENS = 256  # of one text; sentence models are trained on no more
_BATCH_TOKENS = 1024
_SECONDS_BETWEEN_LINES = 5


def is_default(name: str, revision: str) -> bool:
    """Whether this is the default model, at the commit that lltk itself names."""
    return name == DEFAULT_MODEL and revision in ("", _DEFAULT_REVISION)


@attrs.frozen(slots=False)
class SentenceModel:
    """A sentence model's files, and how it pools. Open one with `SentenceModel.open`."""

    name: str
    revision: str
    pooling: str
    tokenizer: Path
    network: Path
    weights: tuple[Path, ...]  # those that the network keeps in files of their own

    @classmethod
    def open(
        cls, name: str = DEFAULT_MODEL, revision: str = "", pooling: str = ""
    ) -> SentenceModel:
        """Find a model, and download it if it is neither a folder nor in the hub's cache.

        Parameters
        ----------
        name
            A folder, or a model's name on the Hugging Face hub. Either holds `tokenizer.json`
            and `onnx/model.onnx`. In a folder, `model.onnx` may stand beside the tokenizer.
        revision
            A commit on the hub. By default it is the one in the cache, or else the latest.
        pooling
            By default it is the one that the model declares, or else the mean.
        """
        try:
            import huggingface_hub  # noqa: F401
            import onnxruntime  # noqa: F401
            import tokenizers  # noqa: F401
        except ImportError as error:
            raise LltkError(
                f"Text columns need {error.name}: pip install 'lltk-lifelong[text]'."
            ) from None
        if is_default(name, revision):
            revision, pooling = _DEFAULT_REVISION, "mean"
        find: Callable[[str], Path | None]
        if name != DEFAULT_MODEL and (folder := Path(name).expanduser()).is_dir():
            name, revision, find = str(folder.resolve()), "", partial(_local, folder.resolve())
        else:
            first = _download(name, revision, _TOKENIZER)  # its folder is named after the commit
            revision = first.parent.name if first else revision
            find = partial(_download, name, revision)
        tokenizer, network = find(_TOKENIZER), find(_NETWORK) or find("model.onnx")
        if not (tokenizer and network):
            raise LltkError(
                f"{name} holds no sentence model: it needs {_TOKENIZER}, and model.onnx or "
                f"{_NETWORK}."
            )
        graph, within = network.read_bytes(), network.parent.relative_to(tokenizer.parent)
        files = {graph[at.end() : at.end() + ord(at[1])] for at in _LOCATION.finditer(graph)}
        weights = (find((within / file.decode()).as_posix()) for file in sorted(files))
        pooling = pooling or (_OWN if _OWN.encode() in graph else _declared_pooling(find(_POOLING)))
        return cls(name, revision, pooling, tokenizer, network, tuple(filter(None, weights)))

    @cached_property
    def digest(self) -> str:
        """A hash of its files, which tells one model from another whatever they are called."""
        return _hashed([self.tokenizer, self.network]) + (
            _hashed(self.weights) if self.weights else ""
        )

    def embed(self, texts: Sequence[str]) -> Array:
        """A unit vector for each of n texts, one at least, in the shape (n, the model's width).

        Vectors are cached on disk under a hash of the text, so a text is embedded once.
        """
        keys = {text: hashlib.sha256(text.encode()).digest()[:16] for text in texts}
        with closing(EmbeddingCache(f"{self.digest}-{self.pooling}")) as cache:
            vectors = {key: v for key, v in cache.get(keys.values()).items() if _is_whole(v)}
            for batch in self._batches([text for text in keys if keys[text] not in vectors]):
                vectors |= (new := {keys[text]: vector for text, vector in batch.items()})
                cache.put(new)
        joined = np.frombuffer(b"".join(vectors[keys[text]] for text in texts), "<f4")
        return joined.reshape(len(texts), -1).astype(np.float64)

    def _batches(self, texts: list[str]) -> Iterator[dict[str, bytes]]:
        """The texts' vectors. A batch has texts of one length, so no padding alters a vector."""
        if not texts:
            return
        tokenizer, session = self._loaded
        log.info("Embedding %s texts with %s.", f"{len(texts):,}", self.name)
        tokens = {text: tokenizer.encode(text).ids for text in texts}
        if cut := sum(len(ids) == _MOST_TOKENS for ids in tokens.values()):
            log.warning("Note: %d text(s) are read only as far as token %d.", cut, _MOST_TOKENS)
        done, shown = 0, time.monotonic()
        ordered = sorted(texts, key=lambda text: len(tokens[text]))
        for length, group in groupby(ordered, lambda text: len(tokens[text])):
            alike, size = list(group), _BATCH_TOKENS // max(length, 1)
            for batch in (alike[start : start + size] for start in range(0, len(alike), size)):
                vectors = self._pooled(session, [tokens[text] or [0] for text in batch])
                yield {text: row.tobytes() for text, row in zip(batch, vectors, strict=True)}
                done += len(batch)
                if time.monotonic() - shown > _SECONDS_BETWEEN_LINES:
                    log.info("Embedding: %s/%s texts", f"{done:,}", f"{len(texts):,}")
                    shown = time.monotonic()

    def _pooled(self, session: Any, tokens: list[list[int]]) -> Array:
        ids = np.array(tokens, np.int64)
        given = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        try:
            inputs = {each.name: given[each.name] for each in session.get_inputs()}
            output = session.run([_OWN] if self.pooling == _OWN else None, inputs)[0]
            vectors = _POOLINGS[self.pooling](output) if output.ndim == 3 else output
        except Exception as error:  # onnxruntime's errors share no narrower class
            raise self._unusable(error) from None
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        units: Array = (vectors / np.where(lengths > 0, lengths, 1)).astype("<f4")
        return units

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        import onnxruntime
        import tokenizers

        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            tokenizer = tokenizers.Tokenizer.from_file(str(self.tokenizer))
            session = onnxruntime.InferenceSession(self.network, options, ["CPUExecutionProvider"])
        except Exception as error:  # neither library raises a narrower class
            raise self._unusable(error) from None
        tokenizer.no_padding()
        tokenizer.enable_truncation(_MOST_TOKENS)
        return tokenizer, session

    def _unusable(self, error: Exception) -> LltkError:
        return LltkError(
            f"{self.name} does not run as a sentence model ({cause(error)}). "
            f"Name another, as in `kinds={{'COL': 'text:{DEFAULT_MODEL}'}}`."
        )


def _is_whole(vector: object) -> bool:
    """Whether a cached vector still has the length 1, which damage would change."""
    if not isinstance(vector, bytes) or len(vector) % 4:
        return False
    values = np.frombuffer(vector, "<f4")
    with np.errstate(all="ignore"):
        return bool(abs(values @ values - 1) < 1e-5)


def _hashed(paths: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()[:16]


def _declared_pooling(path: Path | None) -> str:
    """The pooling in a configuration of sentence-transformers, or the mean if there is none."""
    if path is None:
        return "mean"
    try:
        config = json.loads(path.read_bytes())
        keys = (key for key, on in config.items() if on is True and key.startswith("pooling_mode_"))
        modes = (re.sub("^pooling_mode_|_tokens?$", "", key) for key in keys)
        pooling = str(config.get("pooling_mode") or " and ".join(modes))
    except (ValueError, AttributeError) as error:
        raise LltkError(f"{path} is damaged ({cause(error)}).") from None
    if pooling not in _POOLINGS:
        raise LltkError(f"{path} asks for {pooling!r} pooling. lltk has {', '.join(_POOLINGS)}.")
    return pooling


def _local(folder: Path, file: str) -> Path | None:
    return folder / file if (folder / file).is_file() else None


def _download(name: str, revision: str, file: str) -> Path | None:
    """A hub model's file, if it has it. A cached copy is used as it is, with no word to the hub."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        if cached := try_to_load_from_cache(name, file, revision=revision or None):
            return Path(cached) if isinstance(cached, str) else None
        log.info("Downloading %s of the sentence model %s. Later runs reuse it.", file, name)
        return Path(hf_hub_download(name, file, revision=revision or None))
    except Exception as error:  # the hub's, its HTTP client's or the disk's
        if isinstance(error, errors.EntryNotFoundError) and not isinstance(
            error, FileNotFoundError
        ):
            return None
        raise LltkError(
            f"The sentence model {name!r} is no folder, and its {file} could not be downloaded "
            f"({type(error).__name__}). Check the name and the network. Or put {_TOKENIZER} and "
            "model.onnx in a folder, and say `kinds={'COL': 'text:FOLDER'}`."
        ) from None
