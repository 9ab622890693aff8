"""What a dummy is made of. Pickles name ``placeholder``, so this package keeps its path."""
