"""The data that tools take and return."""

import json

KIB = 1024
MIB = 1024 * KIB

PLAIN = "Taxi from the airport to the hotel"
NON_ASCII = "Такси из аэропорта, 空港からのタクシー 🚕 déjà payé"


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def rows(size: int, note: str = PLAIN) -> str:
    """About `size` bytes of JSON, which needs escaping when it is sent as a result."""

    def row(n: int) -> str:
        return compact({"id": 100_000 + n, "category": "travel", "note": note, "paid": True})

    count = max(1, size // (len(row(0).encode()) + 1))
    return f"[{','.join(map(row, range(count)))}]"


CLAUSES, TERMS_PER_CLAUSE = 8, 4
FILTER = {
    "owner": {"name": "Accounts payable", "teams": [3, 14, 15, 92]},
    "clauses": [
        {
            "field": f"column_{clause}",
            "any_of": [f'term "{term}"' for term in range(TERMS_PER_CLAUSE)],
            "weight": clause + 0.25,
        }
        for clause in range(CLAUSES)
    ],
}
