"""A suite lists its cases by name. A case, when run, gives one or more named rows of figures."""

from collections.abc import Callable, Iterator

from ..workload import Json

Rows = Iterator[tuple[str, Json]]
Cases = dict[str, Callable[[], Rows]]


def single(measure: Callable[..., Json], *arguments: object) -> Callable[[], Rows]:
    """A case of one row, which takes the case's name."""
    return lambda: iter([("", measure(*arguments))])
