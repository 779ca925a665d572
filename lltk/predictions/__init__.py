"""The one path of a batch, which predicts each row and then learns its label, and its results."""
