"""The journal: the rows that a state has learned from tables, kept so that it can learn them again.

- `index` is what the state file holds of it, and `fingerprints` what it holds of the rows.
- `hashes` takes those fingerprints of rows, which have the form of `lltk.tables.records`.
- `segments` reads and writes the rows, and `checkpoints` earlier states.
- `pairing` finds the earlier versions of a table's rows, and `matching` judges what is left.
- `resemblance` and `moments` know learned rows that come again with other values, and `doubts`
  says when the user must be asked. `columns` infers the schema anew.
- `merging` decides from all those what a table changes, which is one of the `revisions`.
- `recording` writes the rows of a revision, once they are learned.
- `without_rows` does the matching where the journal is lost, and `far_times` refuses typos.
"""
