"""Read files and dataframes as tasks.

A table passes through these modules in order:

1. `formats` opens it as a `sources.Source`: one of `delimited`, `workbooks` or `frames`.
2. `roles` decides which columns are the task, the target and the features.
3. `cells` collects each column, and `keys` names each row's task.
4. `parsing` turns text into numbers or dates, by the `notations` and the user's `kinds`.
5. `identifiers` leaves out row ids, and `targets`, `times` and `features` give a `table`'s values.
"""

from lltk.tables.reading import read_cells, read_frame, read_tasks
from lltk.tables.table import Reading, Table

__all__ = ["Reading", "Table", "read_cells", "read_frame", "read_tasks"]
