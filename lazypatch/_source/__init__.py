"""Reading, changing and compiling a module's text.

``reading`` gets a module's syntax tree, ``syntax`` answers questions about a tree, and
``instrument`` compiles a module with the calls that early patches need. All three work on the
built-in ``_ast``, because a bare interpreter has not loaded ``ast``.
"""
