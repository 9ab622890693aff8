"""``python -m lazypatch``."""

from lazypatch._cli import main

if __name__ == "__main__":
    main()
