"""Stand-ins for modules that are absent."""
