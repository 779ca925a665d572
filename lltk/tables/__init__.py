"""Read files and dataframes as tasks.

A table passes through these modules in order:

1. `formats` opens it as a `sources.Source`: one of `delimited`, `workbooks` or `frames`.
2. `layouts` says where its tasks and periods are, and `roles` what each column is for.
3. `cells` collects each column, and `keys` names each row's task.
4. `parsing` turns text into numbers or dates, by the `notations` and the user's `kinds`.
5. `identifiers` leaves out row ids, and `targets`, `times` and `features` give the values.
6. `reshaping` unpivots them, if it must, and they become a `table`, or that of their `sums`.

`stages` takes it through steps 2 to 6. Many Parquet `files` may be too `large` for that. Then their
`samples` settle the schema, and each of their `parts` goes through the stages to become `records`,
which `streams` puts in the order of learning.
"""

from lltk.tables.large import LargeTable
from lltk.tables.order import unsorted
from lltk.tables.reading import read_cells, read_frame, read_tasks
from lltk.tables.table import Reading, Table

__all__ = ["LargeTable", "Reading", "Table", "read_cells", "read_frame", "read_tasks", "unsorted"]
