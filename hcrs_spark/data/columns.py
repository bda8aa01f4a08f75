"""Names of columns inside a batch. The user's own may be empty or repeat, so they stay outside."""

ROW = "row"  # an event's number in the source
TIME = "time"  # what orders it within its visit
KEY = "key"  # a hash of the id
CHECK = "check"  # a second hash: among a billion ids, two may well share the first

type Path = tuple[str, ...]  # a column, then the fields of structs within it


def internal(position: int) -> str:
    return f"c{position}"


def position_of(column: str) -> int:
    return int(column[1:])


def folded(name: str) -> str:
    """Names match whatever their case and padding."""
    return name.strip().strip("\ufeff").lower()
