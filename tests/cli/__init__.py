"""The ``lazypatch`` command."""
