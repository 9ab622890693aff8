"""The folders mirror lazypatch's packages; system/ and real_libraries/ test it as a whole.

Each folder is a package, so that neither it nor its files take the name of a top-level module.
"""
