from typing import Any

from pgsync.plugin import Plugin


class Availability(Plugin):
    """Shows whether a plant can be bought, and hides how many there are."""

    name = "Availability"

    def transform(self, doc: dict[str, Any], **kwargs: str) -> dict[str, Any]:
        doc["available"] = doc.pop("stock") > 0
        return doc
