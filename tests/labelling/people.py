"""A stand-in for the person who fills in request files."""

import csv
import json

import numpy as np

X = np.random.default_rng(0).standard_normal((900, 2)).round(5)
LABELS = np.where(X[:, 0] > 0.2, "yes", "no").tolist()
NAMES = np.repeat(["007", "7", "=b"], 300)


def lines(labels):
    return [
        {"task": name, "u": u, "v": v, "y": y}
        for name, (u, v), y in zip(NAMES, X, labels, strict=True)
    ]


def read_lines(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write_lines(path, lines, *, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(lines[0]), **dialect)
        writer.writeheader()
        writer.writerows(lines)


def answer(path, labels, target="y"):
    """Fill in a request file from the labels of all the table's rows. Return the rows asked for."""
    lines = read_lines(path)
    write_lines(path, [line | {target: labels[int(line["row"]) - 1]} for line in lines])
    return [int(line["row"]) for line in lines]


def answer_sheet(path, truth):
    """Fill in a sheet's empty cells from each question's labels. Return how many there were."""
    lines, count = read_lines(path), 0
    for line in lines:
        for name in [name for name in truth if line.get(name) == ""]:
            line[name], count = truth[name][int(line["row"]) - 1], count + 1
    write_lines(path, lines)
    return count


def finish(certify, requests, *more, labels=LABELS):
    asked = []
    while (outcome := certify("--json", *more)).status == 3:
        asked += answer(requests, labels)
    assert outcome.status == 0
    return json.loads(outcome.out), asked
