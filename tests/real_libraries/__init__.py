"""lazypatch on real libraries. Each test has a marker that names the environment it needs."""
