"""Work that spans several runs of an engine: nightly resuming, and labelling by a person."""
