"""One attribute: its layers, the value that they make, and the copies of that value.

``change`` is the way in: it adds a layer to a ``stack``, or takes one off. ``layer`` builds what
one patch makes of the value under it, with ``descriptors``, and for ``around()`` with ``around``
and ``proxy``. ``copies`` finds the other modules' names for a value, helped by ``provenance``.
``ownership`` decides which attribute carries a patch, and whether copies are patched too.

Nothing here changes the state of a patch. A failure is raised, or noted for the caller.
"""
