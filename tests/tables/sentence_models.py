"""A tiny sentence model in the real file formats: a fixed random vector for each word."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers

TOPICS = {
    "refunds": ["refund", "money", "back", "refunds"],
    "delivery": ["parcel", "late", "courier", "delivery"],
    "passwords": ["login", "locked", "reset", "passwords"],
}
FILLERS = ["please", "help", "my", "the", "today", "again", "why", "hello", "thanks", "is"]


def write_model(folder, seed=0, width=16):
    """Words of one topic get like vectors. Returns the folder."""
    rng = np.random.default_rng(seed)
    words = ["[UNK]", *FILLERS, *(word for topic in TOPICS.values() for word in topic)]
    vectors = 0.5 * rng.standard_normal((len(words), width))
    vectors[1 + len(FILLERS) :] += np.repeat(rng.standard_normal((len(TOPICS), width)), 4, axis=0)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["vectors", "input_ids"], ["tokens"])],
        "words",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "length"])],
        [helper.make_tensor_value_info("tokens", TensorProto.FLOAT, ["texts", "length", width])],
        [numpy_helper.from_array(vectors.astype(np.float32), "vectors")],
    )
    folder.mkdir(exist_ok=True)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def tickets(rows, seed=0):
    """Texts, and the topic of each."""
    rng = np.random.default_rng(seed)
    topics = rng.choice(list(TOPICS), rows).tolist()
    words = ([*rng.choice(FILLERS, 4), *rng.choice(TOPICS[topic], 2)] for topic in topics)
    return [" ".join(rng.permutation(some)) for some in words], topics
