"""Finding the patches that are not in force, and saying so."""
