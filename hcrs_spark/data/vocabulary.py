"""The items and groups that have codes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hcrs_spark.algorithms.arrays import Codes, Counts, Hashes, Mask, Ragged, offsets_of
from hcrs_spark.algorithms.groups import Membership
from hcrs_spark.data.arrow import to_mask
from hcrs_spark.data.values import hash_names


def _no_hashes() -> Hashes:
    return np.empty(0, np.uint64)


def _hashed(names: Collection[str]) -> Hashes:
    return hash_names(pa.array(list(names), pa.string()))


@dataclass(frozen=True)
class Vocabulary:
    """The groups come first; then the frequent items and those that the user named."""

    names: pa.Array  # by code
    support: Counts
    hashes: Hashes  # ascending
    code_of_hash: Codes
    groups: int = 0
    member_hash: Hashes = field(default_factory=_no_hashes)  # ascending; once for each group
    member_group: Codes = field(default_factory=lambda: np.empty(0, np.int32))
    pinned: Hashes = field(default_factory=_no_hashes)  # items whose groups and events must stay
    is_ordered: bool = False

    @staticmethod
    def of(
        supports: dict[str, int],
        groups: Mapping[str, Collection[str]] | None = None,
        pinned: Collection[str] = (),
        is_ordered: bool = False,
    ) -> Vocabulary:
        """The groups' supports are left at 0."""
        groups = groups or {}
        items = sorted(supports.keys() - groups.keys(), key=lambda name: (supports[name], name))
        names = pa.array([*groups, *items], pa.string())
        hashes = hash_names(names)
        by_hash = np.argsort(hashes).astype(np.int32)
        support = np.array([0] * len(groups) + [supports[name] for name in items], np.int64)
        members = np.concatenate([_no_hashes(), *map(_hashed, groups.values())])
        owners = np.repeat(np.arange(len(groups)), [len(own) for own in groups.values()])
        order = np.argsort(members, kind="stable")
        return Vocabulary(
            names, support, hashes[by_hash], by_hash, len(groups), members[order],
            owners[order].astype(np.int32), _hashed(pinned if groups or is_ordered else ()),
            is_ordered,
        )  # fmt: skip

    @property
    def for_items_alone(self) -> Vocabulary:
        """The same codes, but no row holds a group."""
        return replace(self, groups=0, member_hash=_no_hashes(), pinned=_no_hashes())

    def codes(self, names: pa.Array) -> Codes:
        """The code of each name, or -1."""
        if not len(self.names):
            return np.full(len(names), -1, np.int32)
        codes = np.maximum(self.codes_of_hashes(hash_names(names)), 0)
        return np.where(to_mask(pc.equal(self.names.take(codes), names)), codes, np.int32(-1))

    def codes_of_hashes(self, hashes: Hashes) -> Codes:
        place = np.minimum(np.searchsorted(self.hashes, hashes), len(self.hashes) - 1)
        return np.where(self.hashes[place] == hashes, self.code_of_hash[place], np.int32(-1))

    def groups_of(self, hashes: Hashes) -> Ragged:
        first, last = (np.searchsorted(self.member_hash, hashes, s) for s in ("left", "right"))
        offsets = offsets_of(last - first)
        entries = np.arange(offsets[-1]) + np.repeat(first - offsets[:-1], last - first)
        return Ragged(offsets, self.member_group[entries])

    def with_groups(self, codes: Codes, hashes: Hashes) -> Ragged:
        """For each name, given by its code and its hash: that code, and those of its groups."""
        groups = self.groups_of(hashes)
        values = np.insert(groups.values, groups.offsets[:-1], codes)
        every = Ragged(groups.offsets + np.arange(len(groups.offsets)), values)
        return every.keep(values >= 0)

    def hashes_under(self, codes: Codes) -> Hashes:
        """Of the items, and of the groups' members."""
        members = self.member_hash[np.isin(self.member_group, codes)]
        return np.append(hash_names(self.names)[codes], members)

    @property
    def membership(self) -> Membership:
        has: Mask = np.zeros((self.groups, len(self.names) * (self.groups > 0)), np.bool_)
        groups = self.groups_of(hash_names(self.names))
        has[groups.values, groups.owners] = True
        return Membership(has)

    def spell(self, itemsets: Ragged) -> list[list[str]]:
        names, codes = self.names.to_pylist(), itemsets.values.tolist()
        bounds = pairwise(itemsets.offsets.tolist())
        spelled = ([names[code] for code in codes[start:stop]] for start, stop in bounds)
        is_set = itemsets.in_any_order | (not self.is_ordered)
        return [sorted(items) if sort else items for items, sort in zip(spelled, is_set.tolist())]
