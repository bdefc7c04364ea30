"""Dask's settings, where its defaults do not suit long numerical tasks."""

THREAD_LIMITS = dict.fromkeys(
    (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "NUMBA_NUM_THREADS",
    ),
    "1",
)
"""There is a worker for every core already, so these override the user's environment."""

WORKER = {
    # A worker that pauses with nothing to spill never resumes. One that is killed is replaced.
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.monitor-interval": "500ms",
    "distributed.worker.profile.interval": "100ms",
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.tick.limit": "1h",
}

SCHEDULER = {
    # A task that holds the GIL stops the heartbeat. A dead worker is noticed by its socket.
    "distributed.scheduler.worker-ttl": "1h",
    "distributed.admin.tick.interval": "500ms",
    "distributed.scheduler.http.routes": [
        "distributed.http.scheduler.info",
        "distributed.http.scheduler.json",
        "distributed.http.health",
        "distributed.http.statics",
    ],
}
