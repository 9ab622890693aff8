"""Reading, changing and compiling a module's text.

``reading`` gets a module's syntax tree, and ``syntax`` answers questions about a tree.
``origins`` remembers where a module's names come from, and ``instrument`` compiles a module with
the calls that early patches need. All work on the built-in ``_ast``, because a bare interpreter has
not loaded ``ast``. ``bytecode`` reads what functions say about ``super``, which needs no source.
"""
