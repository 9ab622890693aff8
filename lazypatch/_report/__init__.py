"""Finding the patches that are not in force, and saying so.

``checks`` is ``verify()``. ``swapped``, ``ineffective``, ``recursion`` and ``stale`` each look for
one kind of finding, the last with ``heap``, ``holders``, ``twins`` and ``cures``. ``review`` has
what only ``lazypatch check`` looks for, and ``drift`` what it compares with an earlier report. The
result is ``findings``, which ``table`` prints.

``at_exit`` gives the verdict at the end of a process, of which it hears from ``endings``. It tells
the rest of the job through the ``ledger``, and writes the report with ``files``.
"""
