"""Parses YAML into plain values. Whatever could mislead, or take much time or memory, is refused with its line."""

import re
from typing import Any

import yaml

from study.errors import StudyError

MOST_BYTES = 200_000
_DEEPEST = 30
_LONGEST_NUMBER = 100
_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = {_TAG + name for name in ("null", "bool", "int", "float", "str", "seq", "map", "merge")}
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_PASTED = {
    r"(^ *|:)\t": "a tab; use spaces",
    r"(^ *|[:-])\xa0": "a no-break space, as text from a web page does; use a plain space",
    r"^```": "the ``` of a Markdown block; delete that line",
}


class _Loader(yaml.SafeLoader):
    def __init__(self, text: bytes | str) -> None:
        super().__init__(text)
        self._depth = 0
        # Of each finished node, with its aliases written out.
        self._sizes: dict[yaml.Node, int] = {}
        self._heights: dict[yaml.Node, int] = {}

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        """No setting is a date, so 2024-01-31 is text, as is a lone = sign."""
        tag = super().resolve(kind, value, implicit)
        return tag if tag in _PLAIN_TAGS else _TAG + "str"

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        mark = self.peek_event().start_mark
        is_alias = self.check_event(yaml.AliasEvent)
        self._depth += 1
        _require(self._depth <= _DEEPEST, f"it is nested more than {_DEEPEST} deep", mark)
        node = super().compose_node(parent, index)
        if is_alias:
            _require(node in self._sizes, "an alias must not lie inside the value that it names", mark)
            _require(self._depth + self._heights[node] <= _DEEPEST, f"it is nested more than {_DEEPEST} deep", mark)
        else:
            _check(node)
            self._measure(node)
        self._depth -= 1
        return node

    def _measure(self, node: yaml.Node) -> None:
        if isinstance(node, yaml.ScalarNode):
            self._sizes[node], self._heights[node] = 1 + len(node.value), 0
            return
        parts = node.value if isinstance(node, yaml.SequenceNode) else [part for pair in node.value for part in pair]
        self._sizes[node] = 1 + sum(self._sizes[part] for part in parts)
        self._heights[node] = 1 + max((self._heights[part] for part in parts), default=0)
        problem = f"with its aliases written out, it has more than {MOST_BYTES:,} characters"
        _require(self._sizes[node] <= MOST_BYTES, problem, node.start_mark)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, OverflowError):
            problem = (
                f"{node.value!r:.40} is not a valid {node.tag.removeprefix(_TAG)}; if it is text, put it in quotes"
            )
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None


# YAML 1.1 reads 1e-3 as text.
_Loader.add_implicit_resolver(_TAG + "float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789")


def _check(node: yaml.Node) -> None:
    mark = node.start_mark
    _require(node.tag in _PLAIN_TAGS, f"it must hold plain values, without a tag such as {node.tag:.60}", mark)
    if isinstance(node, yaml.ScalarNode):
        _require(not _NOT_TEXT.search(node.value), "it has an escape that stands for no character of text", mark)
        if node.tag in (_TAG + "int", _TAG + "float"):
            problem = f"a number may have {_LONGEST_NUMBER} digits at most; if it is text, put it in quotes"
            _require(len(node.value) <= _LONGEST_NUMBER, problem, mark)
    elif isinstance(node, yaml.MappingNode):
        seen = set()
        for key, _ in node.value:
            _require(isinstance(key, yaml.ScalarNode), "a key must be a name, not a list or a section", key.start_mark)
            # YAML would silently keep the last.
            _require(key.value not in seen, f"{key.value!r:.60} is given twice", key.start_mark)
            seen.add(key.value)


def _require(holds: bool, problem: str, mark: yaml.Mark) -> None:
    if not holds:
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def _hint(mark: yaml.Mark) -> str:
    """YAML notices some of these only on the next line."""
    lines = list(enumerate((mark.buffer or "").splitlines(), 1))[max(mark.line - 1, 0) : mark.line + 1]
    for number, line in lines:
        for pattern, remedy in _PASTED.items():
            if re.search(pattern, line):
                return f" Line {number} has {remedy}."
    return ""


def parse_yaml(text: bytes | str, where: str) -> Any:
    if len(text) > MOST_BYTES:
        raise StudyError(f"{where} must be a study's settings, of {MOST_BYTES:,} bytes at most, and it is larger.")
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line, hint = (f" at line {mark.line + 1}", _hint(mark)) if mark else ("", "")
        raise StudyError(f"{where} is not valid YAML{line}: {error.problem!s:.200}.{hint}") from None
    except yaml.YAMLError as error:
        raise StudyError(f"{where} must be UTF-8 text: {str(error).splitlines()[0]}.") from None
    except (ValueError, OverflowError) as error:  # From the scanner, as for the escape \UFFFFFFFF.
        raise StudyError(f"{where} is not valid YAML: {error!s:.200}.") from None
