"""Running a job on another machine through Temporal, behind the same call as a local job."""
