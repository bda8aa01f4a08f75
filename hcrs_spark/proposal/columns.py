"""What the first values of a column, and its name, suggest."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from hcrs_spark.data.ids import USUAL_MISSING
from hcrs_spark.data.layouts.onehot import presence
from hcrs_spark.data.separators import MARKS, spaced_mark

# The first that fits a name ranks highest.
TRANSACTION_WORDS = (
    r"transaction|invoice|order|basket|session|visit(?!or)|receipt|cart|ticket|bill|^tr?id$",
    r"member|customer|user|visitor|client|shopper|account|cookie|(^|[_-])ip$",
    r"^id$",
)
ITEM_WORDS = (r"item|product|sku|stock|article|page|url|^aid$", r"description|path|name|categor")
FIGURE_WORDS = (
    r"price|quantity|qty|amount|total|(?<!ac)count|date|time|seq|position"
    r"|(^|_)(to|dow|hour|line)(_|$)"
)
ORDER_WORDS = r"^(event.?)?(time|timestamp|timeframe|ts)$|seq|position|step|^order$|to_cart"
DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(?![.\d])"
CLOCK = r"\d:\d\d"


@dataclass(frozen=True)
class Column:
    name: str
    values: list[str]
    is_array: bool = False

    @cached_property
    def filled(self) -> list[str]:
        return [value for value in self.values if value and value not in USUAL_MISSING]

    @cached_property
    def distinct(self) -> int:
        return len(set(self.filled))

    def rank(self, words: tuple[str, ...]) -> int:
        """0 if the name has none of the words."""
        if self.is_named(FIGURE_WORDS):
            return 0
        return next((len(words) - n for n, word in enumerate(words) if self.is_named(word)), 0)

    def is_named(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.name.strip().lower()))

    def share(self, pattern: str) -> float:
        return sum(bool(re.search(pattern, v)) for v in self.filled) / max(len(self.filled), 1)

    @property
    def is_unique(self) -> bool:
        return self.distinct == len(self.values)

    @property
    def is_sparse(self) -> bool:
        return len(self.filled) < len(self.values) / 2

    @property
    def is_time(self) -> bool:
        return self.share(f"^{DATE}|{CLOCK}") > 0.9

    @property
    def is_amount(self) -> bool:
        return self.share(r"^-?\d+[.,]\d*[1-9]\d*$") > 0.2

    @property
    def is_flag(self) -> bool:
        """As in a one-hot table: flags, or quantities of which many are none."""
        meanings = Counter(map(presence, self.values))
        is_often_none = meanings[False] >= 0.2 * len(self.values)
        return not (meanings[None] or self.is_array) and (self.distinct <= 2 or is_often_none)

    @property
    def in_runs(self) -> bool:
        runs = 1 + sum(a != b for a, b in pairwise(self.filled))
        return 1 < self.distinct < len(self.filled) and runs <= 1.2 * self.distinct

    @property
    def separator(self) -> str | None:
        """What stands between the items, if the cells are lists."""
        if self.share(r"^\[.*\]$") > 0.9:
            return "[]"
        if spaced := spaced_mark(self.filled):
            return spaced
        for mark in [*MARKS, " "] if not (self.is_time or self.is_amount) else ():
            parts = [part.strip() for value in set(self.filled) for part in value.split(mark)]
            if self.share(re.escape(mark)) > 0.3 and len(set(parts)) < len(parts):
                return mark
        return None
