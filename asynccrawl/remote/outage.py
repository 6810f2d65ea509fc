"""The fault that is waited out."""


class Outage(ConnectionError):
    """A server is away or busy. An output's batch is tried again for as long as the crawl runs."""
