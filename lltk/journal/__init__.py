"""The journal: the rows that a state has learned from tables, kept so that it can learn them again.

- `index` is what the state file holds of it, and `fingerprints` what it holds of the rows.
- `frames` turns a table into the journal's rows, and those into a stream.
- `segments` reads and writes the rows, and `checkpoints` earlier states.
- `matching` pairs a table's rows with their earlier versions, and `columns` infers the schema anew.
- `merging` decides from all those what a table changes, which is one of the `revisions`.
- `without_rows` does the matching where the journal is lost, and `far_times` refuses typos.
"""
