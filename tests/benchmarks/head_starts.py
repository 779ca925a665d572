"""Other libraries' classifiers under a learned prior, on two-class tables with `task` and `y`.

python -m tests.benchmarks.head_starts FOLDER [LEARNER [TASKS]]
"""

import sys
from pathlib import Path

import lltk


def main(folder, learner="sklearn", tasks=None):
    print(f"Mean log loss with {learner}\n\n| Table | `alone` | `learned-prior` |\n|---|---|---|")
    for path in sorted(Path(folder).glob("*.csv")):
        table = lltk.read_tasks(path, task="task", target="y")
        if table.schema.target.classes:
            stream = list(table)[: tasks and int(tasks)]
            alone, prior = (
                lltk.Engine(meta, learner=learner, baselines=False).run(stream).loss
                for meta in ("alone", "learned-prior")
            )
            print(f"| {path.stem} | {alone:.4f} | {prior:.4f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
