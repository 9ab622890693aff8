"""One slot: its layers, the value that they make, and the copies of that value.

``change`` is the way in: it adds a layer to a ``stack``, or takes one off. ``layer`` builds what
one patch makes of the value under it, with ``descriptors``, and for ``around()`` with ``around``,
``lookalike`` and ``proxy``. ``inherited`` and ``instances`` see to those two kinds of attribute,
and ``classes`` refuses what would break a class. ``ownership`` decides which stack carries a patch,
and whether copies get it too.

Two more kinds of slot carry stacks: ``items`` has the entry of a table, and ``body`` what a
function runs, for ``in_place=True``. ``own_patch`` is for lazypatch's own wrappers on importlib.

``versions`` lists the patched values that modules may hold, and ``search`` finds who holds them.
``copies`` says whose copy each holder is, with ``provenance`` for the hard case of a replacement.
``pruning`` drops the stacks that are no longer needed.

Nothing here changes the state of a patch. A failure is raised, or noted for the caller.
"""
