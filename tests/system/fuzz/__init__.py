"""Whatever lazypatch is given to parse, the answer is a right result or a clear error.

No generated command is ever run. ``LONG_TESTS=1`` tries many more inputs.
"""

import pytest

pytest.register_assert_rewrite("tests.system.fuzz.support")
