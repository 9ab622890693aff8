"""One attribute: its layers, its kind and its copies."""
