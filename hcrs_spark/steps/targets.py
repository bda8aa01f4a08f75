"""Turn the user's lists into a problem for the algorithms."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from hcrs_spark.algorithms.arrays import Counts, Hashes, Mask, Ragged
from hcrs_spark.algorithms.blend.draws import Draws
from hcrs_spark.algorithms.budget import LossBudget
from hcrs_spark.algorithms.corpus import Corpus, Rows
from hcrs_spark.algorithms.hashing import uniform
from hcrs_spark.algorithms.mining import counted_in
from hcrs_spark.algorithms.problem import Problem
from hcrs_spark.algorithms.recount import occurrences
from hcrs_spark.algorithms.significance import SignificanceTest
from hcrs_spark.algorithms.solving import Settings
from hcrs_spark.algorithms.targets import BLEND, Disclosure, target_of
from hcrs_spark.config.model import Config
from hcrs_spark.data.layouts.base import added
from hcrs_spark.data.values import hash_names
from hcrs_spark.errors import InputError
from hcrs_spark.steps.named_items import Entry, NamedItems, Pattern
from hcrs_spark.steps.scan import Scan
from hcrs_spark.steps.secret_rules import add_rules
from hcrs_spark.steps.source import Mined
from hcrs_spark.steps.supports import coded, supports_of
from hcrs_spark.steps.transitions import known_transitions
from hcrs_spark.steps.vanishing import fewest_rows_left

POSITIONS_NAMED = 10
# The transactions have a fixed length if so many, and so large a share of them, have the same one.
MIN_FIXED_COUNT, FIXED_SHARE = 20, 0.95


@dataclass(frozen=True)
class Targets:
    problem: Problem
    positions: list[int]  # of each sensitive itemset in the user's list
    protect: Ragged  # with any frequent itemsets in the place of one that has a group
    protect_positions: list[int]
    disclosures: list[list[Disclosure]]  # of each; one that is listed twice may have two
    rows_left: int  # at least so many transactions are released
    limit: Counts  # what each must meet; the problem's target may be a lower aim
    key: int  # of the draws that a recipient must not be able to repeat
    item_hash: Hashes  # by code, of the item's name
    test: SignificanceTest
    test_supports: Counts  # in the source, by entry of `test.patterns`
    occurrences: Counts  # in the source, by code
    budget: LossBudget | None

    @property
    def blended(self) -> Mask:
        return np.array([BLEND in listed for listed in self.disclosures])

    @property
    def draws(self) -> Draws:
        return Draws(self.key, self.item_hash)

    @property
    def with_left_sides(self) -> Ragged:
        """The secrets, then the left sides of the rules among them."""
        rules = self.problem.rules
        return Ragged.concat([self.problem.sensitive, *([rules.left] if rules else [])])

    @property
    def by_confidence(self) -> Mask:
        """By secret: is it a rule that is planned to stay frequent?"""
        problem = self.problem
        may = problem.rules.may_stay_frequent if problem.rules else False
        return np.asarray(may & (problem.target >= problem.patterns.min_count))

    def find_minable(self, support: Counts, release: Corpus, min_count: int) -> Mask:
        """By secret, given its `support` in `release`. A rule needs its confidence too."""
        max_support = np.full(len(support), min_count - 1)
        if rules := self.problem.rules:
            as_rules = replace(rules, may_stay_frequent=rules.only_rules)
            max_support = as_rules.relaxed(max_support, counted_in(release, rules.left))
        return support > max_support

    def among(self, support: Counts, min_count: int) -> Counts:
        """The targets in other transactions, given the supports and the min count there."""
        targets = zip(self.disclosures, support.tolist())
        return np.array([min(target_of(n, d, min_count) for d in own) for own, n in targets])

    def check_feasible(self, corpus: Corpus, where: str = "") -> None:
        problem = self.problem
        victims = problem.sensitive.keep(problem.deletable[problem.sensitive.values]).lengths
        if len(stuck := np.flatnonzero((problem.excess > 0) & (victims == 0))):
            raise InputError(
                f"Sensitive itemset {self.positions[stuck[0]]} cannot be hidden: all of its items "
                "are in never_delete."
            )
        if problem.has_values:
            least = problem.support - corpus.sum(self._breakable)
            if len(stuck := np.flatnonzero(least > self.limit)):
                raise InputError(
                    f"Sensitive itemset {self.positions[stuck[0]]} cannot reach its target of "
                    f"{self.limit[stuck[0]]:,}{where}: the rows that must stay keep it at "
                    f"{least[stuck[0]]:,} or more. Raise its disclosure, or let more be deleted."
                    + f" The same holds for {listed(self.positions, stuck[1:])}."
                    * (len(stuck) > 1)
                )

    def check_varying_length(self, source: Scan) -> None:
        """Under blend. In a table of attributes a short row shows that it lost a value, and the
        missing attribute and the others show which."""
        counts = added(summary.size_counts for summary in source.summaries)
        size = max(counts.keys() - {0}, key=counts.__getitem__, default=0)
        transaction_count = source.rows - source.empty
        if size <= 1 or counts[size] < max(MIN_FIXED_COUNT, FIXED_SHARE * transaction_count):
            return
        is_significant = self.test.evaluate(self.test_supports, source.rows).is_significant
        if (self.blended & ((self.problem.excess > 0) | is_significant)).any():
            raise InputError(
                f"{counts[size]:,} of {transaction_count:,} transactions have a length of {size} "
                "items, so every changed one would be short, and its deleted item could be "
                "inferred from the others. disclosure: blend cannot hide a secret there. Leave the "
                "secret's attribute out of the input or, to accept that the deletions show, set "
                "disclosure: below_support or 0."
            )

    def _breakable(self, rows: Rows) -> Counts:
        return np.bincount(self.problem.breakable_in(rows).values, minlength=len(self.positions))


def listed(positions: list[int], secrets: Counts) -> str:
    """Secrets for a message, by their positions in the user's list."""
    more = f" and {len(secrets) - POSITIONS_NAMED:,} more" * (len(secrets) > POSITIONS_NAMED)
    return ", ".join(str(positions[number]) for number in secrets[:POSITIONS_NAMED]) + more


def _secret_key(mined: Mined, config: Config) -> int:
    """Only the source gives it."""
    return mined.scan.digest.items ^ config.seed


def search_settings(config: Config) -> Settings:
    on_executors, limit = config.search == "executors", config.limits.driver_items
    return Settings(config.algorithm, config.effort, config.seed, on_executors, limit)


def set_targets(
    mined: Mined,
    named: NamedItems,
    config: Config,
    rows_left: int | None = None,
    key: int | None = None,
) -> Targets:
    """`rows_left` is the size of the release, if that exists already; `key` a history's."""
    repeats: dict[Pattern, list[Entry]] = {}
    for entry in named.sensitive:
        repeats.setdefault(entry.pattern, []).append(entry)
    distinct = [same[0] for same in repeats.values()]
    sensitive = coded(mined, [entry.pattern for entry in distinct])
    test = SignificanceTest.build(sensitive)
    test_supports = supports_of(mined, test.patterns)
    support = test_supports[: len(sensitive)]
    # Events without a header would still hold the secrets of one item.
    is_table = (
        mined.scan.roles.description.delimiter
        and len(added(s.survey for s in mined.scan.summaries)) == 1
    )
    telling = sensitive.lengths >= min(sensitive.lengths.max(), 2 if is_table else 1)
    if not (support[telling].any() or config.sensitive.allow_absent):
        raise InputError(
            "No transaction holds any of the sensitive itemsets, so nothing would be hidden. Check "
            "input.layout (a row for each item is events), input.id and the separators. If that is "
            "expected, set sensitive.allow_absent: true."
        )
    rows_left = fewest_rows_left(mined, config, sensitive) if rows_left is None else rows_left
    min_count = mined.patterns.min_count
    recipients = min(config.min_count_of(rows_left), min_count)
    spelled = pa.array(["\0".join(sorted(items)) for items in repeats], pa.string())
    depths = float(config.margin) * uniform(hash_names(spelled), _secret_key(mined, config))
    # What was infrequent already does not stand out, and is not pushed down.
    depths[support < recipients] = 0
    disclosures = [
        [config.disclosure if entry.disclosure is None else entry.disclosure for entry in same]
        for same in repeats.values()
    ]
    target = np.array(
        [
            min(
                target_of(count, disclosure, recipients, depth * (disclosure != BLEND))
                for disclosure in own
            )
            for own, count, depth in zip(disclosures, support.tolist(), depths)
        ],
        np.int64,
    )
    # What is to be infrequent must be so at the recipient's threshold too.
    target[(target < min_count) & (target >= recipients)] = recipients - 1
    deletable = np.ones(len(mined.vocabulary.names), np.bool_)
    deletable[coded(mined, [entry.items for entry in named.never_delete]).values] = False
    deletable[np.isin(hash_names(mined.vocabulary.names), mined.vocabulary.pinned)] = False
    groups = mined.vocabulary.membership
    protect, origins = groups.instances(
        coded(mined, [e.pattern for e in named.protect]), mined.patterns.trie
    )
    protected = np.zeros(mined.patterns.trie.size, np.bool_)
    nodes = mined.patterns.trie.find(protect)
    protected[nodes[nodes > 0]] = True
    problem = Problem(
        mined.patterns,
        sensitive,
        support,
        target,
        mined.vocabulary.support,
        deletable,
        protected,
        groups=groups,
        has_values=bool(config.cost or config.never_delete_rows or len(mined.vocabulary.pinned)),
        transitions=known_transitions(mined.scan, mined.distinct_items)
        if mined.patterns.is_ordered
        else None,
    )
    problem = add_rules(problem, list(repeats.values()), disclosures, mined, config)
    if problem.rules:
        target = problem.rules.relaxed(target, supports_of(mined, problem.rules.left))
    item_occurrences, budget = mined.vocabulary.support, None
    if mined.patterns.is_ordered:
        item_occurrences = occurrences(mined.corpus, len(deletable))
    if config.max_item_loss is not None or any(BLEND in listed for listed in disclosures):
        budget = LossBudget.build(problem, mined.corpus, item_occurrences, config.max_item_loss)
    return Targets(
        problem,
        [entry.position for entry in distinct],
        protect,
        (origins + 1).tolist(),
        disclosures,
        rows_left,
        target,
        _secret_key(mined, config) if key is None else key,
        hash_names(mined.vocabulary.names),
        test,
        test_supports,
        item_occurrences,
        budget,
    )
