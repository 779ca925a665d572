"""From a new plugin to a paper's table and figure: `python experiment.py [TASKS]`."""

import sys

import lltk_network

import lltk
from lltk.datasets import sinusoids

count = int(sys.argv[1]) if sys.argv[1:] else 300
lltk.register(lltk_network)
metas = ["network", "learned-curves", "learned-prior", "pooled", "alone"]
train, test = sinusoids(count)

comparison = lltk.compare(train, metas, seeds=3)
print(comparison)
comparison.write_csv("results.csv")
comparison.curves().savefig("curves.png", dpi=150)

_, unseen = sinusoids(count // 10, seed=1)
for meta in metas:
    engine = lltk.Engine(meta)
    found = lltk.evaluate(engine, train, test[::10])
    adapted = lltk.evaluate(found.engine, [], unseen, shots=[5, 10]).adaptation
    print(
        f"{meta:15} held out {found.final:6.3f}  forgetting {found.forgetting:6.3f}  "
        f"5-shot {adapted[5].mean():6.3f}  10-shot {adapted[10].mean():6.3f}"
    )
