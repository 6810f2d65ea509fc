"""Items as rows in SQLite, MySQL, MariaDB or PostgreSQL."""

from .output import Sql

__all__ = ["Sql"]
