"""How the journal's size limit is divided. Rows are evicted only by newer rows of the same budget."""

from typing import NamedTuple

from raft_console.protocol.notices import VerificationResult


class Budget(NamedTuple):
    """The limits on the rows of `table` that match the SQL `condition`.

    The schema's triggers and indexes are built from `name`, `table` and `condition`, so a change to one of
    those needs a new format version.
    """

    name: str
    table: str
    size_percent: int
    max_rows: int
    condition: str = "true"


BUDGETS = (
    Budget("unverified_deliveries", "deliveries", 4, 5_000, f"kind != '{VerificationResult.VERIFIED}'"),
    Budget("verified_deliveries", "deliveries", 8, 50_000, f"kind = '{VerificationResult.VERIFIED}'"),
    Budget("hints", "hints", 35, 5_000_000),
    Budget("exchanges", "exchanges", 8, 5_000),
    Budget("readings", "moments", 20, 50_000),
    Budget("cleared", "cleared", 25, 500_000),
)
