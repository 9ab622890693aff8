"""Seconds to put many wrappers on one name. Arguments: how many, and "plain" or "in place"."""

import colorsys
import json
import sys

from turns import seconds

import lazypatch

count, in_place = int(sys.argv[1]), sys.argv[2] == "in place"


def work() -> None:
    for _ in range(count):
        lazypatch.around("colorsys:rgb_to_yiq", lambda f, _, a, k: (*f(*a), 0), in_place=in_place)


cost = seconds(work)
assert len(colorsys.rgb_to_yiq(0, 0, 0)) == 3 + count
print(json.dumps({"seconds": cost}))
