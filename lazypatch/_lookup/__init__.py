"""From a path to an object.

``walk`` follows a target through the modules that are loaded. Where a name on the way is lazy,
``lazy`` looks at it without waking it, and ``traps`` catches its first use. ``live`` makes a target
of ``(object, "name")``, and ``refs`` imports what a ``ref`` stands for. ``original`` and
``fingerprint`` look under the patches, and ``spellings`` lists them. ``fields`` knows the class
attributes that are only the default of a field.
"""
