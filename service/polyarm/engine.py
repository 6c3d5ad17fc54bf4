"""The running engine: a writer, readers and a scheduler on one database.

It names every operation but select, rank and reward, which go straight to the writer.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from random import Random

from polyarm import limits
from polyarm.counting.state import RebuildProgress
from polyarm.errors import ApiError
from polyarm.experiments import applying, arms, coverage, edits, exclusions, preview, views
from polyarm.experiments.revising import LOCAL, Editor
from polyarm.experiments.views import ExperimentJson, PageJson
from polyarm.jobs import all_jobs
from polyarm.learning.fitters import Fitters
from polyarm.migrations import decisions_of_0001
from polyarm.results import breakdown, feed, gain, log, notices, report, timeline
from polyarm.scheduling.scheduler import Scheduler
from polyarm.schemas.decisions import AliasRequest, RankItem, Visit
from polyarm.schemas.exclusions import NewExclusion
from polyarm.schemas.experiments import ArmChange, ExperimentChange, NewArm, NewExperiment
from polyarm.schemas.replies import (
    Aliased,
    Breakdown,
    ChangedDecision,
    Checkpoint,
    Differences,
    Exclusion,
    Exclusions,
    Gains,
    ListState,
    LoggedDecision,
    NoticePage,
    Preview,
    Report,
    RevisionPage,
    Timeline,
    TotalGain,
)
from polyarm.scope import Scope
from polyarm.serving import identity, rank
from polyarm.serving.probe import Probe
from polyarm.serving.reader import Reader
from polyarm.serving.scanner import Scanner
from polyarm.serving.transaction import Committer
from polyarm.serving.writer import Writer
from polyarm.storage import catalog, models, visitors
from polyarm.storage.catalog import Filter
from polyarm.storage.database import Database
from polyarm.storage.session import Clock
from polyarm.webhook import Webhook

logger = logging.getLogger(__name__)

ALIASES_PER_COMMIT = 20
EXPERIMENTS_FORGETTING_PER_COMMIT = 20
HEAD_START_SECONDS = 5  # see `_get_a_head_start`


@dataclass(frozen=True, slots=True)
class Engine:
    writer: Writer
    reader: Reader
    scheduler: Scheduler
    probe: Probe
    fitters: Fitters
    scanner: Scanner
    scope: Scope | None = None  # the caller's, which every list and sum over experiments must keep to

    async def create_experiment(self, new: NewExperiment, editor: Editor = LOCAL) -> ExperimentJson:
        return await self.writer.run(partial(edits.create_experiment, new=new, editor=editor))

    async def change_experiment(
        self, id: str, change: ExperimentChange, editor: Editor = LOCAL
    ) -> ExperimentJson:
        return await self.writer.run(partial(edits.change_experiment, id=id, change=change, editor=editor))

    async def apply_definition(self, whole: NewExperiment, editor: Editor) -> applying.Applied:
        return await self.writer.run(partial(applying.apply_definition, whole=whole, editor=editor))

    async def try_definition(self, whole: NewExperiment, editor: Editor) -> Differences:
        try:
            return await self.writer.run(partial(applying.try_definition, whole=whole, editor=editor))
        except applying.DryRunError as undone:
            return undone.differences

    async def delete_experiment(self, id: str, editor: Editor = LOCAL) -> None:
        await self.writer.run(partial(edits.delete_experiment, id=id, editor=editor))
        logger.info("The experiment %r was deleted by %s", id, editor.name)

    async def add_arm(self, id: str, new: NewArm, editor: Editor = LOCAL) -> ExperimentJson:
        return await self.writer.run(partial(arms.add_arm, id=id, new=new, editor=editor))

    async def change_arm(
        self, id: str, name: str, change: ArmChange, editor: Editor = LOCAL
    ) -> ExperimentJson:
        return await self.writer.run(partial(arms.change_arm, id=id, name=name, change=change, editor=editor))

    async def remove_arm(self, id: str, name: str, editor: Editor = LOCAL) -> ExperimentJson:
        return await self.writer.run(partial(arms.remove_arm, id=id, name=name, editor=editor))

    async def add_exclusion(self, id: str, new: NewExclusion, editor: Editor = LOCAL) -> Exclusion:
        return await self.writer.run(partial(exclusions.add_exclusion, id=id, new=new, editor=editor))

    async def try_exclusion(self, id: str, new: NewExclusion, editor: Editor) -> Exclusion:
        return await self.scanner.run(partial(coverage.try_adding, id=id, new=new, editor=editor))

    async def remove_exclusion(self, id: str, exclusion: int, editor: Editor = LOCAL) -> Exclusion:
        return await self.writer.run(
            partial(exclusions.remove_exclusion, id=id, exclusion=exclusion, editor=editor)
        )

    async def try_removing_exclusion(self, id: str, exclusion: int, editor: Editor) -> Exclusion:
        return await self.reader.run(
            partial(exclusions.try_removing, id=id, exclusion=exclusion, editor=editor)
        )

    async def list_exclusions(self, id: str) -> Exclusions:
        return await self.reader.run(partial(exclusions.list_exclusions, id=id))

    async def read_experiment(self, id: str) -> ExperimentJson:
        return await self.reader.run(partial(views.read_experiment, id=id))

    async def list_experiments(
        self, text: str, state: ListState | None, after: int | None, limit: int
    ) -> PageJson:
        wanted = Filter(text, state, self.scope)
        return await self.reader.run(partial(views.list_experiments, wanted=wanted, after=after, limit=limit))

    async def list_revisions(self, id: str, after: int | None, limit: int) -> RevisionPage:
        return await self.reader.run(partial(views.list_revisions, id=id, after=after, limit=limit))

    async def check_reply_size(self, items: list[RankItem]) -> None:
        counts = Counter[str]()
        for item in items:
            counts[item.experiment] += item.count
        if counts.total() > limits.BATCH_ITEMS:  # otherwise no payloads could be too large
            # A read needs a task, and the fast path that calls this has none.
            await asyncio.create_task(self.reader.run(partial(rank.check_reply_size, counts=counts)))

    async def preview(self, id: str, visit: Visit) -> Preview:
        return await self.reader.run(partial(preview.preview, id=id, visit=visit))

    async def read_report(self, id: str, versus: str | None = None) -> Report:
        return await self.reader.run(partial(report.read_report, id=id, versus=versus))

    async def add_up_gains(self, text: str, versus: str | None) -> TotalGain:
        return await gain.add_up(self.reader, Filter(text, None, self.scope), versus)

    async def add_up_gains_by_kind(self, text: str, state: ListState | None, versus: str | None) -> Gains:
        return await gain.add_up_by_kind(self.reader, Filter(text, state, self.scope), versus)

    async def read_breakdown(self, id: str, question: breakdown.Question) -> Breakdown:
        now = await self.reader.run(lambda session: session.now())
        return await self.scanner.run(partial(breakdown.read_breakdown, id=id, question=question, now=now))

    async def list_notices(self, id: str | None, after: int | None, limit: int) -> NoticePage:
        return await self.reader.run(
            partial(notices.list_notices, id=id, after=after, limit=limit, scope=self.scope)
        )

    async def read_checkpoint(self, id: str) -> Checkpoint:
        return await self.reader.run(partial(log.read_checkpoint, id=id))

    async def read_traffic(self) -> list[catalog.TrafficTotals]:
        return await self.reader.run(partial(catalog.traffic, scope=self.scope))

    async def read_timeline(self, id: str) -> Timeline:
        return await self.reader.run(partial(timeline.read_timeline, id=id))

    async def open_log(
        self, id: str, after: str | None, key: str | None = None
    ) -> AsyncIterator[list[LoggedDecision]]:
        return await log.open_log(self.reader, self.writer, id, after, key)

    async def open_feed(self, id: str, cursor: str | None) -> AsyncIterator[list[ChangedDecision]]:
        return await feed.open_feed(self.reader, self.writer, id, cursor)

    async def alias(self, requests: list[AliasRequest]) -> list[Aliased | ApiError]:
        results: list[Aliased | ApiError] = []
        for start in range(0, len(requests), ALIASES_PER_COMMIT):
            some = requests[start : start + ALIASES_PER_COMMIT]
            results += await self.writer.run(partial(identity.join, requests=some))
        return results

    async def forget(self, key: str, by: str = LOCAL.name) -> int:
        """Erase a visitor's keys.

        The links go last, so that a repeat after a failure still finds every key.
        """
        keys, erased = set[str](), 0
        more = await self.reader.run(lambda session: visitors.keys_of(session, key))
        while more:
            keys |= more
            ids = list(await self.reader.run(partial(visitors.count_decisions, keys=more)))
            for start in range(0, len(ids), EXPERIMENTS_FORGETTING_PER_COMMIT):
                some = ids[start : start + EXPERIMENTS_FORGETTING_PER_COMMIT]
                erased += await self.writer.run(partial(identity.anonymise, ids=some, keys=more))
            more = await self.writer.run(partial(identity.erase_links, keys=keys))
        await self.writer.run(identity.refit_after_retention)
        logger.info("A visitor with %d decisions was forgotten by %s", erased, by)
        return erased

    async def check_database(self) -> None:
        """Raise a 503 unless a select would be stored."""
        await self.probe.check()


@asynccontextmanager
async def run_engine(
    database_url: str, clock: Clock | None, random: Random, webhook: Webhook | None = None
) -> AsyncIterator[Engine]:
    """Run an engine. Without a `clock` it follows the database's, so that all replicas agree.

    Whoever gives a clock also says when the jobs run, by `scheduler.catch_up`, so that results repeat.
    """
    database, fitters, scanner = Database(database_url, clock), Fitters(database_url), Scanner(database_url)
    jobs = all_jobs(fitters, scanner, webhook, upgrade=decisions_of_0001.complete)
    writer = Writer(Committer(database, random, {job.name: job.when for job in jobs}))
    reader, probe = Reader(database), Probe(database, writer)
    scheduler, scheduling = Scheduler(jobs, reader, writer), None
    try:
        await _get_a_head_start(reader, scheduler)
        scheduling = asyncio.create_task(scheduler.run_forever()) if clock is None else None
        yield Engine(writer, reader, scheduler, probe, fitters, scanner)
    finally:
        if scheduling:
            scheduling.cancel()
            await asyncio.wait([scheduling])
        await fitters.stop()
        await scanner.stop()
        probe.close()
        reader.close()
        if await writer.close():  # otherwise its connection is still in use
            database.close()


async def _get_a_head_start(reader: Reader, scheduler: Scheduler) -> None:
    """If a report waits for a rebuild, or an upgrade has dropped models, give that a few seconds first."""
    with suppress(TimeoutError, ApiError):
        rebuilds = map(RebuildProgress.model_validate_json, await reader.run(catalog.rebuilds))
        if any(rebuild.live_is_wrong for rebuild in rebuilds):
            await asyncio.wait_for(scheduler.catch_up(["rebuild", "analyse"]), HEAD_START_SECONDS)
        if await reader.run(models.any_was_dropped):
            await asyncio.wait_for(scheduler.catch_up(["fit"]), HEAD_START_SECONDS)
