"""How close the bounds are to what they bound, on tables with the columns `task` and `y`.

python -m tests.benchmarks.guarantees FOLDER
"""

import sys
from pathlib import Path

import lltk

META = "ewa-ll-integrated:draws=20"
NAMES = ("sampled-mixture", "best-representation")


def main(folder):
    print(f"Each bound over its measured value, for {META}\n")
    print("| Table |", " | ".join(f"`{name}`" for name in NAMES), "|\n|---|---|---|")
    for path in sorted(Path(folder).glob("*.csv")):
        table = lltk.read_tasks(path, task="task", target="y")
        bounds = lltk.Engine(META, baselines=False, bounds=NAMES).run(table).bounds
        cells = (
            f"{b.value / b.measured:.3f}{' (vacuous)' * b.vacuous}" if b.applies else b.reason
            for b in bounds
        )
        print(f"| {path.stem} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
