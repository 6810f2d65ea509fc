from .page import Page
from .request import Request
