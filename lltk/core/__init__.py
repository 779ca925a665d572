"""The values that every layer exchanges: tasks, schemas, losses, representations and records."""
