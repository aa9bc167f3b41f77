"""The job list, and the users that jobs and clicks refer to."""

from tests.simulators.iconik.api import Endpoints, Refusal, find
from tests.simulators.iconik.state import SYSTEM_ID, USER_ID

endpoint = Endpoints()
ENDINGS = ("FINISHED", "FINISHED_WITH_WARNING", "FAILED", "SKIPPED", "ABORTED")
STATUSES = ("READY", "STARTED", "WAITING", "PAUSED", "ABORT_PENDING", *ENDINGS)


@endpoint("POST", "jobs/v1/jobs/", "can_write_jobs", status=201)
def create_job(call):
    call.require("title", "type", "status", status=STATUSES)
    unset = dict.fromkeys(
        ("custom_type", "object_id", "object_type", "parent_id", "message", "error_message")
    )
    return call.tenant.insert(call.tenant.jobs, {**unset, **call.body, "created_by": USER_ID, "progress": 0})


@endpoint("GET", "jobs/v1/jobs/", "can_read_jobs")
def list_jobs(call):
    return call.page(call.filtered(call.tenant.jobs.values(), "object_id", "type", "status", "parent_id"))


@endpoint("GET", "jobs/v1/jobs/{job_id}/", "can_read_jobs")
def get_job(call, job_id):
    return find(call.tenant.jobs, job_id, "Job")


@endpoint("PATCH", "jobs/v1/jobs/{job_id}/", "can_write_jobs")
def change_job(call, job_id):
    job = get_job(call, job_id)
    call.require(status=STATUSES)
    if job["status"] in ENDINGS and call.tenant.switches.finished_job_is_frozen:
        raise Refusal(400, "The job has ended")
    call.tenant.change(job, {**call.body, "progress": job["progress"]})
    if job.get("progress_total"):
        job["progress"] = 100 * (job.get("progress_processed") or 0) // job["progress_total"]
    return job


@endpoint("GET", "users/v1/users/current/")
def current_user(call):
    return {**call.tenant.users[USER_ID], "system_domain_id": SYSTEM_ID}


@endpoint("GET", "users/v1/users/basic/")
def basic_users(call):
    users = [call.tenant.users.get(key) for key in call.query.get("ids", "").split(",")]
    return call.page(
        {name: user[name] for name in ("id", "first_name", "last_name")} for user in users if user
    )


@endpoint("GET", "users/v1/users/{user_id}/", "can_read_users")
def get_user(call, user_id):
    return find(call.tenant.users, user_id, "User")
