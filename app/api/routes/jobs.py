"""Watching and cancelling jobs."""

from litestar import delete, get
from litestar.params import FromPath

from app.api import presenting
from app.api.context import Call, context, may_write
from app.api.schemas import JobInfo, JobList
from app.threads import TRANSFERS
from index import jobs


async def _described(request: Call, job_id: str | None) -> list[JobInfo]:
    def read() -> list[JobInfo]:
        with context(request).service.store.database.read() as db:
            return [
                presenting.job(db, job)
                for job in (jobs.every(db) if job_id is None else [jobs.get(db, job_id)])
            ]

    return await TRANSFERS.run(read)


@get("/jobs", opt={"reply": JobList})
async def list_jobs(request: Call) -> JobList:
    """List the jobs, newest first."""
    return JobList(await _described(request, None))


@get("/jobs/{id:str}", opt={"reply": JobInfo})
async def get_job(request: Call, id: FromPath[str]) -> JobInfo:
    """A job's progress, in parts."""
    return (await _described(request, id))[0]


@delete("/jobs/{id:str}", status_code=200, guards=[may_write], opt={"reply": JobInfo})
async def cancel_job(request: Call, id: FromPath[str]) -> JobInfo:
    """Cancel a job. The items that it has stored stay."""
    await context(request).jobs.cancel(id)
    return (await _described(request, id))[0]


ROUTES = (list_jobs, get_job, cancel_job)
