"""Looking up host names."""

from ..remote.resolver import Resolver as Resolver
