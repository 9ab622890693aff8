"""The source of a module with every kind of callable."""

SOURCE = """
    import collections, functools

    Pair = collections.namedtuple("Pair", "left right")

    def one(x): return x
    def kinds(a, /, b, *rest, c, **more): return a
    def defaults(a=None, b=1, c=(), d=1): pass
    def three(a, b, c): pass
    def fails(x): raise KeyError(x)
    async def later(x): return x
    def count(x): yield x
    @functools.lru_cache
    def cached(x): return x

    class Box:
        def __init__(self, size=0): self.size = size
        def method(self, x): return x
        @classmethod
        def klass(cls, x): return x
        @staticmethod
        def static(x): return x

    class Child(Box): pass
"""
