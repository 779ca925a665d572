"""What an engine has learned, the bounds that watch it, and the file that holds it."""
