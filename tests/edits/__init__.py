"""``edit()`` and diffs, from registration to what tools see."""
