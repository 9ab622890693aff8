"""Ready-made patches, built only on lazypatch's public API."""
