"""Questions that are asked together, so that a person reads each row once."""
