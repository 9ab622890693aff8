"""When a patch is due, and what becomes of it."""
