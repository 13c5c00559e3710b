"""The worker process: a warm model, the sweep, and threads for timers and the outbox."""

import ctypes
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from ichtriage.database.engine import Database, DatabaseUnavailableError
from ichtriage.database.tables.work import State
from ichtriage.imaging.decoding import Decoder
from ichtriage.inference.bundle import usable_cpus
from ichtriage.inference.scorer import Scorer
from ichtriage.limits import MIB
from ichtriage.logs import describe, log
from ichtriage.operations import health
from ichtriage.outbox.courier import couriers
from ichtriage.scheduling import schedule
from ichtriage.scheduling.wakeup import open_wakeup
from ichtriage.storage.spool import open_spool
from ichtriage.worker import rq_job, timers
from ichtriage.worker.candidate_job import CandidateJob
from ichtriage.worker.job import ScoringJob
from ichtriage.worklist import lookup, ranking

SWEEP_S, ARRIVING_SWEEP_S = 0.5, 0.06
OUTBOX_S = 0.25
CANDIDATE_S = 0.5
OWED_S = 10.0
PURGE_S = 60.0
STRAYS_S = 3600.0
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # From malloc.h.


def sweep(job: ScoringJob) -> float:
    """Score the study whose turn it is. Returns how long it is until another may be due."""
    with job.database.read() as tx:
        waiting = schedule.upcoming(tx)
        due = [row for row in waiting if row.due_at <= tx.now]
        arriving = [] if due else [row for row in waiting if row.state != State.HELD][-1:]
        keys = [key for row in arriving for key in lookup.spool_keys(tx, row.study_id).values()]
    if not waiting:
        job.read_ahead.forget()
    if not due:
        if job.read_ahead.take_turn(keys):
            return 0
        longest_s = ARRIVING_SWEEP_S if arriving else SWEEP_S
        return min([longest_s, *((row.due_at - tx.now).total_seconds() for row in waiting)])
    job.run(min(due, key=lambda row: row.turn).study_id)
    return 0


def _repeat(
    task: Callable[[], object],
    every_s: float,
    stop: threading.Event,
    sooner: threading.Event | None = None,
) -> threading.Thread:
    def loop() -> None:
        while not stop.is_set():
            try:
                task()
            except DatabaseUnavailableError as error:
                log.warning("database_unavailable", cause=str(error))
            except Exception as error:
                log.error("timer_failed", **describe(error))
            if (sooner or stop).wait(every_s) and sooner:
                sooner.clear()

    thread = threading.Thread(target=loop, daemon=True)
    thread.start()
    return thread


def _keep_freed_memory() -> None:
    """Otherwise glibc gives it back after each study, and a verdict takes an eighth longer."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_TRIM_THRESHOLD, 128 * MIB)
        mallopt(M_MMAP_THRESHOLD, 32 * MIB)


def run_worker(database: Database, stop: threading.Event) -> None:
    _keep_freed_memory()
    settings = database.settings
    scorer = Scorer.from_settings(settings)
    scorer.warm()
    spool, wakeup = open_spool(settings), open_wakeup(settings)
    model = {"model": scorer.bundle.manifest.name, "model_sha256": scorer.bundle.sha256}
    with closing(wakeup), closing(Decoder(settings.threads or usable_cpus())) as decoder:
        decoder.warm()
        job = ScoringJob(database, spool, scorer, decoder)
        rq_job.RUNNING.set(job)
        candidate = CandidateJob(database, spool, job)

        def beat() -> None:
            with database.write() as tx:
                health.beat(tx, "worker", job.problem, **model, candidate=candidate.is_loaded)

        with database.write() as tx:
            ranking.settle_open(tx)
        draining = [
            _repeat(beat, health.BEAT_S, stop),
            *(
                _repeat(partial(c.deliver_due, stop), OUTBOX_S, stop, c.doorbell())
                for c in couriers(database, spool, pacs_apart=True)
            ),
        ]
        _repeat(partial(timers.run_timers, database), 1, stop)
        _repeat(partial(timers.bump_what_is_owed, database), OWED_S, stop)
        _repeat(partial(timers.purge, database, spool), PURGE_S, stop)
        _repeat(partial(timers.remove_strays, database, spool), STRAYS_S, stop)
        if settings.candidate_model:
            _repeat(candidate.run_due, CANDIDATE_S, stop)
        log.info("scoring", **model)
        while not stop.is_set():
            try:
                if idle_s := sweep(job):
                    wakeup.wait(idle_s)
            except DatabaseUnavailableError as error:
                log.warning("database_unavailable", cause=str(error))
                stop.wait(1)
    candidate.close()
    for thread in draining:
        thread.join(timeout=5)
    with suppress(DatabaseUnavailableError), database.write() as tx:
        health.leave(tx)
