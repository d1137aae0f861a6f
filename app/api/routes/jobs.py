"""Watching and cancelling jobs."""

from litestar import delete, get
from litestar.params import FromPath, FromQuery

from app.api import presenters
from app.api.access import FILTERS, NARROWS, Caller, may_write
from app.api.dependencies import Injected
from app.api.schemas import JobInfo, JobList
from app.ingest.progress import Progress
from app.service import Service
from index.queue import jobs
from index.records import removal


def _described(
    service: Service, progress: Progress, caller: Caller, job_id: str | None, with_ids: bool
) -> list[JobInfo]:
    def is_shown(job: jobs.Job) -> bool:
        return caller.reaches(job.collection) and (not caller.reach or job.started_by == caller.reach.key_id)

    with service.store.database.read() as db:
        outlook = progress.at(db)
        shown = filter(is_shown, jobs.every(db)) if job_id is None else [jobs.get(db, job_id, is_shown)]
        return [presenters.job(db, outlook, job, with_ids=with_ids) for job in shown]


@get("/jobs", opt=NARROWS | FILTERS)
async def list_jobs(
    service: Injected[Service],
    progress: Injected[Progress],
    caller: Injected[Caller],
    ids: FromQuery[bool] = True,
) -> JobList:
    """List the background jobs, newest first. With ids=false, the ids of each job's items are left out."""
    return JobList(await service.pools.transfers.run(_described, service, progress, caller, None, ids))


@get("/jobs/{id:str}", opt=NARROWS | FILTERS)
async def get_job(
    id: FromPath[str],
    service: Injected[Service],
    progress: Injected[Progress],
    caller: Injected[Caller],
    ids: FromQuery[bool] = True,
) -> JobInfo:
    """Get a job's progress, counted in parts. With ids=false, the ids of its items are left out, which keeps polling a large job quick."""
    return (await service.pools.transfers.run(_described, service, progress, caller, id, ids))[0]


@delete("/jobs/{id:str}", status_code=200, guards=[may_write], opt=NARROWS | FILTERS)
async def cancel_job(
    id: FromPath[str],
    service: Injected[Service],
    progress: Injected[Progress],
    caller: Injected[Caller],
    ids: FromQuery[bool] = True,
) -> JobInfo:
    """Cancel a job. New items that the job has not finished are removed. All other items stay."""
    # Refuses a job that the caller may not see.
    await service.pools.transfers.run(_described, service, progress, caller, id, False)
    await service.pools.writes.run(removal.cancel, service.store, id)
    return (await service.pools.transfers.run(_described, service, progress, caller, id, ids))[0]


ROUTES = (list_jobs, get_job, cancel_job)
