"""Stand-ins for absent modules."""
