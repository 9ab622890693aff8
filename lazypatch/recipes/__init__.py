"""Ready-made patches, written on the public API alone."""
