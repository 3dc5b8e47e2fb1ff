"""The `Retry-After` header, as the model's API, a webhook's receiver or Stead's own API sends it."""

import math


def seconds(header: str | None) -> float | None:
    """Read the header as seconds, or return None. Its other form, a date, would depend on the sender's clock."""
    try:
        number = float(header or "")
    except ValueError:
        return None
    return number if 0 <= number < math.inf else None
