"""Finding the patches that are not in force, and saying so.

``checks`` is ``verify()``, with two searches of their own in ``stale`` and ``recursion``. It
returns ``findings``, which ``table`` prints. ``at_exit`` gives the verdict at the end of a process,
and writes it with ``files``.
"""
