"""Apply deletions to the source's blocks, where they lie."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from hcrs_spark.data import mentions
from hcrs_spark.data.columns import ROW
from hcrs_spark.data.digest import Digest
from hcrs_spark.data.layouts.base import added
from hcrs_spark.data.meanings import product_of
from hcrs_spark.data.packing import digest_of, fields_of
from hcrs_spark.data.removal import ALL_ROWS, Removal, sums
from hcrs_spark.data.roles import Roles
from hcrs_spark.data.vocabulary import Vocabulary
from hcrs_spark.engines.base import Partitioned
from hcrs_spark.engines.dataset import Piece
from hcrs_spark.steps.changed_samples import ChangedSamples, sample_block
from hcrs_spark.steps.kept_columns import KeptColumns
from hcrs_spark.steps.marks import Marked, Marks


@dataclass(frozen=True)
class Rewritten:
    pieces: Partitioned[Piece]
    marks: Partitioned[Marks]
    regroupings: list[
        tuple[str, Marked]
    ]  # columns that a recipient could regroup by, with the rows
    digest: Digest  # what the stored release must add up to
    mentioning: list[str]  # kept columns that still name a deleted item
    samples: list[ChangedSamples]  # of the kept columns, if there are any
    removed: Removal
    pinned_deleted: int  # cells that had to stay


@dataclass(frozen=True)
class _Rewriter:
    roles: Roles
    columns: KeptColumns
    drops_emptied: bool
    vocabulary: Vocabulary
    transaction_count: int

    def __call__(self, pair: tuple[Any, ...]) -> tuple[Any, ...]:
        marks, batch = pair[0], pair[1].unpacked()
        block, deleted = marks.block, marks.deleted
        roles, layout = self.roles, self.columns.layouts[block.place[0]]
        uses, value = self.columns.uses, block.values(self.vocabulary)
        removed = uses.units.tally(roles, batch, deleted)
        if cost := uses.meanings.cost:
            name = " * ".join(each.name for each in cost)
            removed[name, ALL_ROWS] = sums(product_of(cost, roles, batch), deleted)
        # What an earlier release lacked must stay out, whatever has become of the row.
        decided = deleted if marks.frozen is None else deleted & ~marks.frozen
        pinned = 0 if value is None else int(np.isinf(value[decided]).sum())
        released = [*roles.released, *[ROW] * layout.spans_rows]
        source_batch, batch = batch, uses.rebuilder(batch, block, deleted).select(released)
        batch, content = layout.without(batch, deleted), block.content_without(deleted)
        lengths = block.written.keep(~deleted).lengths
        tallies = np.zeros((len(self.columns.checked), mentions.TALLIES), np.int64)
        for tally, column in zip(tallies, self.columns.checked if deleted.any() else ()):
            tally += mentions.tally_mentions(
                batch[column], layout.owners(lengths), block.names, block.written, deleted,
                roles.loose_matching,
            )  # fmt: skip
        samples, share = None, len(block.lengths) / self.transaction_count
        if sampled := self.columns.sampled:
            batches = source_batch.select(released), batch
            samples = sample_block(roles, layout, sampled, block, deleted, batches, share)
        left = (content != 0) | (block.content == 0) | (not self.drops_emptied)
        digest = digest_of(roles, block, batch, fields_of(roles, roles.kept), deleted, left)
        if not left.all():
            batch = batch.filter(pa.array(left[layout.owners(lengths)]))
        return (
            (marks.first, digest, tallies, samples, removed, pinned),
            marks,
            Piece((0, marks.first), batch),
        )


def rewrite(
    marked: Marked, columns: KeptColumns, drops_emptied: bool, vocabulary: Vocabulary
) -> Rewritten:
    source, regroup_by = marked.source, sorted({*columns.also_by, *columns.id_like})
    marked = marked.stored() if regroup_by else marked
    stored = marked.both.each(
        _Rewriter(source.roles, columns, drops_emptied, vocabulary, source.rows)
    ).store()
    _, digests, tallies, samples, removed, pinned = zip(
        *sorted(stored.summaries, key=lambda summary: summary[0])
    )
    pieces = stored.heavy
    if source.grouping:
        pieces = source.grouping.ungroup(pieces.each(lambda piece: piece.batch))
    named = [
        c for c, tally in zip(columns.checked, np.sum(tallies, 0)) if mentions.gives_away(tally)
    ]
    return Rewritten(
        pieces,
        stored.light,
        [(column, marked) for column in regroup_by],
        Digest.joined(digests),
        [source.roles.names[c] for c in named],
        [each for each in samples if each],
        added(removed),
        sum(pinned),
    )
