"""From a path to an object."""
