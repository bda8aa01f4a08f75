"""Keep the decoys from one release to the next.

Frozen rows carry the earlier decoys. With other ones in the new rows, no decoy would ever reach
its target, and both sets would be paid for.
"""

from typing import Any

import numpy as np

from hcrs_spark.algorithms.arrays import Ragged
from hcrs_spark.algorithms.blend.decoys import Decoys
from hcrs_spark.algorithms.hashing import hash_lists, scramble
from hcrs_spark.steps.source import Mined
from hcrs_spark.steps.supports import supports_of
from hcrs_spark.steps.targets import Targets

type StoredDecoys = dict[str, Any]  # items by their hashes, and targets as shares of the min count

# Version 0.4.0 chose its decoys for other targets. Its digest has no salt, and so never matches.
DIGEST_SALT = 5


def _digest_lists(targets: Targets) -> int:
    problem, item_hash = targets.problem, targets.draws.item_hash
    secrets = hash_lists(problem.sensitive, item_hash) + targets.blended.astype(np.uint64)
    return int(np.append(scramble(secrets, DIGEST_SALT), item_hash[~problem.deletable]).sum())


def serialize_decoys(decoys: Decoys, targets: Targets) -> StoredDecoys:
    item_hash, min_count = targets.draws.item_hash, targets.problem.patterns.min_count
    patterns = [item_hash[decoys.patterns[index]].tolist() for index in range(len(decoys))]
    return {
        "lists": _digest_lists(targets),
        "decoys": list(zip(patterns, ((decoys.target + 0.5) / min_count).tolist())),
    }


def restore_decoys(stored: StoredDecoys | None, mined: Mined, targets: Targets) -> Decoys | None:
    """None if there are none for the user's present lists."""
    if not stored or stored["lists"] != _digest_lists(targets):
        return None
    problem, patterns = targets.problem, mined.patterns
    code_by_hash = {value: code for code, value in enumerate(targets.draws.item_hash.tolist())}
    protected_items = set(patterns.trie.itemsets(np.flatnonzero(problem.protected)).values.tolist())
    decoded = [([code_by_hash.get(item, -1) for item in items], s) for items, s in stored["decoys"]]
    usable = [(codes, s) for codes, s in decoded if not {-1, *protected_items} & set(codes)]
    itemsets = Ragged.of(codes if patterns.is_ordered else sorted(codes) for codes, _ in usable)
    support = supports_of(mined, itemsets.in_order() if patterns.is_ordered else itemsets)
    target = np.array([share * patterns.min_count for _, share in usable]).astype(np.int64)
    return Decoys(itemsets, support, target)
