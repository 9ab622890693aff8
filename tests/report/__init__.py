"""What lazypatch says about its patches."""
