"""A class with every kind of attribute, and a subclass that inherits them."""

CLASSES = """
    import functools

    class Base:
        def method(self, x=0): return 1 + x
        @staticmethod
        def static(x=0): return 1 + x
        @classmethod
        def klass(cls, x=0): return 1 + x
        @property
        def prop(self): return 1
        @prop.setter
        def prop(self, value): self.stored = value
        @functools.cached_property
        def cached(self): return 1

    class Child(Base): pass
"""
