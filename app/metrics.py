"""Request metrics. Each process writes to files of a shared folder, and a scrape adds them up."""

from functools import cache

from prometheus_client import Histogram

METHODS = ("GET", "POST", "PUT", "DELETE")
_REQUEST_SECONDS = Histogram(
    "ugprompt_request_seconds",
    "Time from a request's headers to the end of its answer.",
    ["route", "method", "status"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30),
    registry=None,
)
_series = cache(_REQUEST_SECONDS.labels)


def count_request(route: str, method: str, status: int, seconds: float) -> None:
    _series(route, method if method in METHODS else "other", status).observe(seconds)
