"""Reading, changing and compiling a module's text.

``reading`` gets a module's syntax tree, and ``syntax`` answers questions about a tree. ``origins``
remembers where a module's names come from. All work on the built-in ``_ast``, because a bare
interpreter has not loaded ``ast``. ``bytecode`` reads what functions say about ``super``, which
needs no source.

A module runs other code in these steps. ``loading`` gets its text. ``revision`` takes that through
its edits, with ``matching``, and its diffs, with ``hunks``. ``cache`` compiles the result, and
``showing`` lets tools see it. ``instrument`` puts in the calls that early patches need, and
``loading`` has the loader run the code. For a module that has run, ``swapping`` does what it can.
``offers`` writes the edit that would cure a finding.
"""
