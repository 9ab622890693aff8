"""Where in a text a match may start and end.

``timeout=5`` must not match in ``timeout=50``, nor in ``# was timeout=5``. So each byte is given
the part that it plays::

    x = 50 + f("a b")  # why
    .....t......sss.....cccc      t: inside a token; s: in a string; c: in a comment

``tokenize`` would tell that too. But it imports ``re`` and much else, and an edit has to work on
those modules as well. It also refuses a part of a text, as the definition of a method is.
"""

FREE, IN_TOKEN, IN_STRING, IN_DOCSTRING, IN_COMMENT = b".tsdc"

_DEEPEST = 200  # indentation; looking further back would take quadratic time in a long line
_DIGITS = b"0123456789"
_WORD = bytes(each for each in range(256) if each > 127 or chr(each).isalnum() or each == ord("_"))
_OPERATORS = b"**= //= <<= >>= ... ** // << >> <= >= == != -> := += -= *= /= %= &= |= ^= @=".split()
_KEYWORDS = (
    b"and as assert async await case class def del elif else except for from global if import in "
    b"is lambda match nonlocal not or raise return type while with yield"
).split()


def roles(text: bytes) -> bytearray:
    """One for each byte, and one for the end."""
    found = bytearray([FREE]) * (len(text) + 1)
    _scan_code(text, 0, found, is_field=False)
    return found


def is_prose(text: bytes) -> bool:
    """Whether two words follow each other as they cannot in code, as in ``b"is faster than"``."""
    pieces = text.split()
    return any(
        one[-1] in _WORD and other[0] in _WORD and not _is_keyword_between(one, other)
        for one, other in zip(pieces, pieces[1:], strict=False)  # noqa: RUF007 (no import)
    )


def is_more_than_a_word(text: bytes) -> bool:
    return any(byte in b" ([=" for byte in text)


def _is_keyword_between(one: bytes, other: bytes) -> bool:
    before, after = one[len(one.rstrip(_WORD)) :], other[: len(other) - len(other.lstrip(_WORD))]
    return before in _KEYWORDS or after in _KEYWORDS


def _scan_code(text: bytes, place: int, found: bytearray, is_field: bool) -> int:
    """Returns where the code ends. A field of an f-string ends at its own ``}`` or ``:``."""
    depth = 0
    while place < len(text):
        byte, end, role = text[place], place + 1, IN_TOKEN
        if is_field and not depth and byte in b"}:":
            break
        depth += (byte in b"([{") - (byte in b")]}")
        if byte in b"'\"":
            place = _scan_string(text, place, found, is_nested=is_field or depth > 0)
            continue
        if byte == ord("#"):
            end, role = (text.find(b"\n", place) + 1 or len(text) + 1) - 1, IN_COMMENT
        elif byte in _DIGITS or (byte == ord(".") and text[end : end + 1].isdigit()):
            end = _end_of_number(text, end)
        elif byte in _WORD:
            while end < len(text) and text[end] in _WORD:
                end += 1
        elif byte not in b" \n(),":
            ends = (place + len(each) for each in _OPERATORS if text.startswith(each, place))
            end = next(ends, end)
        found[place + 1 : end] = bytes([role]) * (end - place - 1)
        place = end
    return place


def _end_of_number(text: bytes, end: int) -> int:
    is_hex = text[end : end + 1] in (b"x", b"X")
    while end < len(text):
        is_exponent_sign = text[end] in b"+-" and text[end - 1] in b"eE" and not is_hex
        if not (text[end] in _WORD or text[end] == ord(".") or is_exponent_sign):
            break
        end += 1
    return end


def _scan_string(text: bytes, start: int, found: bytearray, is_nested: bool) -> int:
    """``start`` is its first quote. Returns where it ends."""
    quote = text[start : start + 1]
    quote *= 3 if text.startswith(quote * 3, start) else 1
    before = text[max(start - 3, 0) : start]
    prefix = before[len(before.rstrip(_WORD)) :].lower()
    has_fields = prefix.strip(b"r") in (b"f", b"t")
    before = text[max(start - len(prefix) - _DEEPEST, 0) : start - len(prefix)]
    is_first = not before.rpartition(b"\n")[2].strip()
    role = IN_DOCSTRING if is_first and not is_nested else IN_STRING  # a statement of its own
    place = start + len(quote)
    while place < len(text) and not text.startswith(quote, place):
        if len(quote) == 1 and text[place] == ord("\n"):  # it is cut off
            return place
        pair = text[place : place + 2]
        is_escape = pair == b"{{" or (pair[:1] == b"\\" and pair != b"\\{")
        found[place : place + 1 + is_escape] = bytes([role]) * len(pair[: 1 + is_escape])
        place += 1 + is_escape
        if has_fields and pair[:1] == b"{" and not is_escape:
            place = _scan_code(text, place, found, is_field=True)
    return place + len(quote)
