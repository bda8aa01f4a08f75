"""Count a release that is only marked, and measure what a recipient could learn from it."""

from dataclasses import dataclass
from functools import partial

from hcrs_spark.algorithms.exposure.assessment import Exposure, assess
from hcrs_spark.algorithms.outcome import Outcome
from hcrs_spark.algorithms.recount import recount
from hcrs_spark.steps.corpus import StoredCorpus
from hcrs_spark.steps.hiding import count_marked_deletions
from hcrs_spark.steps.marks import Marked, Marks
from hcrs_spark.steps.source import Mined
from hcrs_spark.steps.targets import Targets


@dataclass(frozen=True)
class SimulatedRelease:
    outcome: Outcome
    exposure: Exposure


def simulate_release(marked: Marked, mined: Mined, targets: Targets) -> SimulatedRelease:
    """The figures that the verifier would find, without writing anything."""
    marked, problem, vocabulary = marked.stored(), targets.problem, mined.vocabulary
    with_groups, items_only = (
        StoredCorpus(
            marked.marks.each(partial(Marks.rows, vocabulary=each)),
            mined.scan.rows,
            mined.scan.cells,
        )
        for each in (vocabulary, vocabulary.for_items_alone)
    )
    counted = recount(with_groups, problem, targets.test)
    support_losses = problem.patterns.support - counted.frequent
    support_losses[0] = count_marked_deletions(marked, vocabulary).sum()
    is_minable = targets.find_minable(counted.sensitive, with_groups, problem.patterns.min_count)
    exposure = assess(items_only, counted, is_minable, mined.uncoded_items)
    return SimulatedRelease(Outcome.of(problem, support_losses), exposure)
