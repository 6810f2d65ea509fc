"""Where items go."""

from .console import Console
from .jsonlines import JsonLines
from .output import Batch, Opening, Output

__all__ = ["Batch", "Console", "JsonLines", "Opening", "Output"]
