"""Write small engines and pickles of today's version: python -m tests.core.released_engines FOLDER

They cover what only Python can make, and each kind of target with and without time.
`test_released_engines.py` opens every such folder.
"""

import gzip
import json
import pickle
import sys
from pathlib import Path

import attrs
import numpy as np
import polars as pl

import lltk
from tests.streams import related_tasks, shop_table

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
RIDGE = "sklearn.linear_model.Ridge"
SHOPS, ROWS, EARLY = 6, 30, 24


def table():
    """Shops with a target of each kind. The states learn each one's `EARLY` rows."""
    row, price, sales = pl.int_range(pl.len()) % ROWS, pl.col("price"), pl.col("sales")
    low, middling, high = map(pl.lit, ("low", "middling", "high"))
    return shop_table(SHOPS, ROWS).with_columns(
        row=row,
        quarter=pl.date(2000 + row // 4, 1 + row % 4 * 3, 1),
        curved=pl.col("sales") + 3 * (price - 10) ** 2,
        units=((pl.col("sales") - 50) / 4).round().clip(0),
        busy=pl.when(pl.col("sales") > 72).then(pl.lit("yes")).otherwise(pl.lit("no")),
        band=pl.when(sales <= 69).then(low).when(sales <= 75).then(middling).otherwise(high),
    )


@attrs.frozen
class Case:
    """An engine's arguments, and its `target` in the table, or None for arrays.

    An `exact` one must always predict as it did. The others must predict as well as they did.
    """

    target: str | None
    options: dict = attrs.field(factory=dict)
    time: str | None = None
    exact: bool = False
    trust: bool = False
    pickled: bool = False

    def rows(self, early):
        rows = table().filter((pl.col("row") < EARLY) == early)
        return rows.select("shop", "price", "size", self.target, *filter(None, [self.time]))

    def tasks(self, engine, early):
        if self.target:
            roles = {"task": "shop", "target": self.target, "time": self.time}
            return engine.read_tasks(self.rows(early), **(roles if early else {}))
        part = slice(EARLY) if early else slice(EARLY, None)
        tasks = related_tasks(SHOPS, ROWS, classes="loss" in self.options)
        return [lltk.Task(task.name, task.X[part], task.y[part]) for task in tasks]

    def served(self, engine):
        """Predictions of the later rows, and the labels. Classes count as 1 or 0."""
        if not self.target:
            tasks = self.tasks(engine, early=False)
            scores = np.concatenate([engine.predict(task.name, task.X) for task in tasks])
            y = np.concatenate([task.y for task in tasks])
            return scores, (y > 0 if "loss" in self.options else y)
        scores, labels = [], []
        for (name,), rows in self.rows(early=False).group_by("shop", maintain_order=True):
            X, y = rows.drop("shop", self.target), rows[self.target].to_numpy()
            many = self.target == "band"
            scores.append(
                engine.probabilities(name, X)["high"] if many else engine.predict(name, X)
            )
            labels.append(np.isin(y, ["high", "yes"]) if y.dtype == object else y)
        return np.concatenate(scores), np.concatenate(labels)


def promises(engine, case):
    """The values of an engine's guarantees, and the ends of some of its ranges."""
    found = [bound.value for bound in engine.report().bounds if bound.applies]
    if case.target and engine.choices["loss"] in ("square", "absolute", "poisson"):
        ranges = engine.predict_table(case.rows(early=False)[:4], interval=0.8)
        found += [*ranges["lower"], *ranges["upper"]]
    return found


def _given():
    from sklearn.decomposition import PCA

    return {"representations": {"plain": lltk.Identity(), "tanh": np.tanh, "pca": PCA(2)}}


def _timed(target, **options):
    return Case(target, options, time="quarter")


SVR = "sklearn:estimator=[sklearn.preprocessing.StandardScaler,(sklearn.svm.SVR:kernel=linear)]"
CASES = {
    "arrays-auto": Case(None),
    "arrays-classes": Case(None, {"loss": "logistic"}),
    "arrays-scaled": Case(None, {"meta": "pooled", "scale": True}),
    "arrays-alone-oga": Case(None, {"meta": "alone", "learner": "oga"}, exact=True),
    "arrays-bounds": Case(None, {"meta": "ewa-ll", "bounds": ["sampled-mixture"]}, exact=True),
    "given-set": Case(None, {"meta": "ewa-ll"}, exact=True),
    "auto-curves": Case("curved"),
    "auto-two-classes": Case("busy"),
    "auto-many-classes": Case("band"),
    "auto-candidates": Case("sales", {"meta": "auto:candidates=[learned-prior,[pooled,oga]]"}),
    "auto-absolute": Case("sales", {"loss": "absolute"}),
    "prior-counts": Case("units", {"meta": "learned-prior", "loss": "poisson"}),
    "pipeline": Case("sales", {"meta": "alone", "learner": SVR}),
    "river": Case("sales", {"meta": "learned-prior", "learner": "river"}, trust=True),
    "time-counts": _timed("units", loss="poisson"),
    "time-two-classes": _timed("busy"),
    "time-many-classes": _timed("band"),
    "time-oga": _timed("sales", learner="oga"),
    **{
        f"time-{meta}": _timed("sales", meta=meta)
        for meta in ("alone", "pooled", "naive", "seasonal-naive", "dynamic-prior", "ewa-ll")
    },
    "pickle-auto": Case("sales", pickled=True),
    "pickle-time": Case("sales", time="quarter", pickled=True),
    "pickle-functions": Case(None, {"meta": "ewa-ll"}, exact=True, pickled=True),
    "pickle-ridge": Case("sales", {"learner": f"sklearn:estimator={RIDGE}"}, pickled=True),
    "pickle-tutorial": Case("sales", pickled=True),
}
ESTIMATORS = {"regressor": "sales", "classifier": "busy", "many-classes": "band"}


def estimator_rows(name, early):
    rows = Case(ESTIMATORS[name]).rows(early)
    return rows.drop(ESTIMATORS[name]), rows[ESTIMATORS[name]].to_numpy()


def _engine(name, case):
    options = dict(case.options)
    if name == "given-set":
        doubled = lltk.Identity().then(lltk.Identity())
        given = {"plain": lltk.Identity(), "twice": doubled}
        options["meta"] = type(lltk.build("meta", "ewa-ll"))(representations=given)
    if name == "pickle-functions":
        options["meta"] = type(lltk.build("meta", "ewa-ll"))(**_given())
    if name == "pickle-tutorial":
        from lltk_tutorial.meta import HeadStart

        options["meta"] = HeadStart()
    return lltk.Engine(**options)


def _estimator(name):
    from lltk_adapters import LifelongClassifier, LifelongRegressor

    if name == "regressor":  # its parameters are components, outside the engine
        return LifelongRegressor("shop", meta=lltk.build("meta", "auto"))
    meta = lltk.build("meta", "learned-prior:noise=per-task") if name == "classifier" else "pooled"
    return LifelongClassifier("shop", meta=meta)


def _write(folder):
    def dump(name, value):
        (folder / f"{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(value), mtime=0))

    for name, case in CASES.items():
        engine = _engine(name, case)
        report = engine.run(case.tasks(engine, early=True))
        if case.pickled:
            dump(name, engine)
        else:
            engine.save(folder / f"{name}.lltk")
        seen = {"tasks": engine.tasks, "labels": report.labels, "loss": report.loss}
        served, seen["promises"] = case.served(engine)[0].tolist(), promises(engine, case)
        resumed = engine.run(case.tasks(engine, early=False)).loss
        yield name, seen | {"served": served, "resumed": resumed}
    for name in ESTIMATORS:
        dump(name, estimator := _estimator(name).fit(*estimator_rows(name, early=True)))
        X, y = estimator_rows(name, early=False)
        yield name, {"served": estimator.predict(X).tolist(), "score": estimator.score(X, y)}


if __name__ == "__main__":
    sys.path.append(str(EXAMPLES))
    (folder := Path(sys.argv[1])).mkdir(parents=True)
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(seen)}" for name, seen in _write(folder))
    (folder / "engines.json").write_text(f"{{\n{lines}\n}}\n")
