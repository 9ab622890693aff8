"""One folder for each recipe."""
