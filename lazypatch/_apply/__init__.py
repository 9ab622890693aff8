"""When a patch is due, and what becomes of it.

``admission`` takes in a new patch. ``events`` hears that a module has executed or a lazy name is
used, through ``loader`` and ``early``, and keeps importlib's books with ``packages``. Each event
starts a ``run``, which takes the due patches through their ``guards`` and ``requirements`` to
``placing``. ``outcome`` deals with failure and undo, and ``wording`` words the error. ``lifecycle``
alone changes a patch's state, and is the place to start reading.

``edits`` gives edits and diffs their turn before a module runs, and ``late_edits`` after that.
``new_modules`` has the modules that a diff adds or deletes. ``patterns`` knows what a pattern
matches, and ``by_path`` shows it the modules that pass no finder.
"""
