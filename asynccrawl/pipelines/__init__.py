"""Where items go."""

from .console import Console
from .jsonlines import JsonLines
from .output import Batch, Opening, Outage, Output

__all__ = ["Batch", "Console", "JsonLines", "Opening", "Outage", "Output"]
