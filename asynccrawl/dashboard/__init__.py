"""A page, a JSON API and Prometheus metrics for one crawl."""

from .server import Dashboard

__all__ = ["Dashboard"]
