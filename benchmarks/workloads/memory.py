"""Bytes that a patch set leaves allocated, its own strings and code included. Arguments: a module
that warms the tool up, and the set's file.
"""

import gc
import json
import marshal
import sys
import tracemalloc
from pathlib import Path

__import__(sys.argv[1])
cached = marshal.dumps(compile(Path(sys.argv[2]).read_text(), sys.argv[2], "exec"))
tracemalloc.start()
exec(marshal.loads(cached), {"__name__": "patches"})
gc.collect()
print(json.dumps({"bytes": tracemalloc.get_traced_memory()[0]}))
