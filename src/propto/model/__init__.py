"""From statements and the shapes of the data to roles, log densities and rules."""

from propto.model.outline import wanted
from propto.model.query import Query, read_query
from propto.model.resolution import resolve

__all__ = ["Query", "read_query", "resolve", "wanted"]
