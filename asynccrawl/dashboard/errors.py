"""How the dashboard says what went wrong."""

import logging
import traceback

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from .. import StateError, redacted

log = logging.getLogger("asynccrawl")


def explained(error: Exception) -> str:
    """A `StateError` is written for people. Any other needs its name."""
    return redacted(str(error) if isinstance(error, StateError) else f"{type(error).__name__}: {error}".rstrip(": "))


def refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": redacted(message)}, status=status)


@web.middleware
async def explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPException as error:
        return refusal(error.status, error.reason)
    except (ValueError, msgspec.DecodeError) as error:
        return refusal(400, str(error))
    except (StateError, ConnectionError) as error:
        return refusal(503, explained(error))
    except Exception as error:
        log.error("The dashboard could not answer %s:\n%s", redacted(request.path), redacted(traceback.format_exc()))
        return refusal(500, explained(error))
