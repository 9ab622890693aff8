"""Reading and compiling a module's text."""
