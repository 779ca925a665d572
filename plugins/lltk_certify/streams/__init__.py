"""Tasks that are certified one after another, each by a vote of earlier ones or by a new base."""
