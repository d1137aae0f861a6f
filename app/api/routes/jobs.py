"""Watching and cancelling jobs."""

from litestar import delete, get
from litestar.params import FromPath, FromQuery

from app.api import presenting
from app.api.dependencies import Injected, may_write
from app.api.schemas import JobInfo, JobList
from app.ingest.progress import Progress
from app.service import Service
from app.threads import TRANSFERS, WRITES
from index import jobs, removal


def _described(service: Service, progress: Progress, job_id: str | None, with_ids: bool) -> list[JobInfo]:
    with service.store.database.read() as db:
        outlook = progress.at(db)
        wanted = jobs.every(db) if job_id is None else [jobs.get(db, job_id)]
        return [presenting.job(db, outlook, job, with_ids=with_ids) for job in wanted]


@get("/jobs")
async def list_jobs(
    service: Injected[Service], progress: Injected[Progress], ids: FromQuery[bool] = True
) -> JobList:
    """List the jobs, newest first. ids=false leaves out their items' ids."""
    return JobList(await TRANSFERS.run(_described, service, progress, None, ids))


@get("/jobs/{id:str}")
async def get_job(
    id: FromPath[str], service: Injected[Service], progress: Injected[Progress], ids: FromQuery[bool] = True
) -> JobInfo:
    """A job's progress, in parts. With ids=false it costs the same at any size."""
    return (await TRANSFERS.run(_described, service, progress, id, ids))[0]


@delete("/jobs/{id:str}", status_code=200, guards=[may_write])
async def cancel_job(
    id: FromPath[str], service: Injected[Service], progress: Injected[Progress], ids: FromQuery[bool] = True
) -> JobInfo:
    """Cancel a job. Its new items that are unfinished go; the others stay."""
    await WRITES.run(removal.cancel, service.store, id)
    return (await TRANSFERS.run(_described, service, progress, id, ids))[0]


ROUTES = (list_jobs, get_job, cancel_job)
