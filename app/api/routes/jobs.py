"""Watching and cancelling jobs."""

from litestar import delete, get
from litestar.params import FromPath

from app.api import presenting
from app.api.dependencies import Injected, may_write
from app.api.schemas import JobInfo, JobList
from app.ingest.jobs import JobRunner
from app.service import Service
from app.threads import TRANSFERS
from index import jobs


async def _described(service: Service, job_id: str | None) -> list[JobInfo]:
    def read() -> list[JobInfo]:
        with service.store.database.read() as db:
            return [
                presenting.job(db, job)
                for job in (jobs.every(db) if job_id is None else [jobs.get(db, job_id)])
            ]

    return await TRANSFERS.run(read)


@get("/jobs")
async def list_jobs(service: Injected[Service]) -> JobList:
    """List the jobs, newest first."""
    return JobList(await _described(service, None))


@get("/jobs/{id:str}")
async def get_job(id: FromPath[str], service: Injected[Service]) -> JobInfo:
    """A job's progress, in parts."""
    return (await _described(service, id))[0]


@delete("/jobs/{id:str}", status_code=200, guards=[may_write])
async def cancel_job(
    id: FromPath[str], service: Injected[Service], job_runner: Injected[JobRunner]
) -> JobInfo:
    """Cancel a job. The items that it has stored stay."""
    await job_runner.cancel(id)
    return (await _described(service, id))[0]


ROUTES = (list_jobs, get_job, cancel_job)
