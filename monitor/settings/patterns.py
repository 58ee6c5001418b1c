"""Topics and tag names with {captures} in them."""

import re

CAPTURE = re.compile(r"\{([^{}]+)\}")


def name_pattern(pattern: str) -> re.Pattern[str]:
    """For whole tag names, such as "Line1.{machine}.{channel}"."""
    return _compiled(_expression(pattern, "."))


def topic_pattern(pattern: str) -> re.Pattern[str]:
    """For whole topics. Besides captures, it may hold MQTT's + and #."""
    *levels, last = pattern.split("/")
    expression = "/".join(map(_level, levels if last == "#" else [*levels, last]))
    if last == "#":
        expression += "(?:/.*)?" if levels else ".*"
    return _compiled(expression)


def topic_filter(pattern: str) -> str:
    """What to subscribe to, so as to get every topic that the pattern matches."""
    return "/".join("+" if "{" in level else level for level in pattern.split("/"))


def _level(level: str) -> str:
    if level == "+":
        return "[^/]*"
    if "+" in level or "#" in level:
        raise ValueError("+ must be a whole level of the topic, and # the whole last level")
    return _expression(level, "[^/]")


def _expression(pattern: str, character: str) -> str:
    parts = CAPTURE.split(pattern)
    texts, names = parts[::2], parts[1::2]
    if any("{" in text or "}" in text for text in texts) or not all(map(str.isidentifier, names)):
        raise ValueError("write a capture as one word in braces, such as {machine}")
    groups = [
        f"(?P<{name}>{character}+?){re.escape(text)}"
        for name, text in zip(names, texts[1:], strict=True)
    ]
    # A capture ends at the first occurrence of what follows it, so matching never backtracks far.
    return re.escape(texts[0]) + "".join([*(f"(?>{group})" for group in groups[:-1]), *groups[-1:]])


def _compiled(expression: str) -> re.Pattern[str]:
    try:
        return re.compile(expression, re.DOTALL)
    except re.error:
        raise ValueError("each capture needs a name of its own") from None
