"""Modules that the hook serves itself: stand-ins for absent ones, and ``redirects``.

``module`` is the dummy itself, and each name in it is a ``placeholder``. A dummy for the whole
process is served by the import hook, through ``shared`` and ``metadata``. One with ``visible_to``
is *scoped*: ``hook`` catches the import statement that fails, and ``scoped`` serves it unless
``guarded`` finds that the importer is ready for the failure.
"""
