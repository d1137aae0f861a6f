"""The limits on an item's id and metadata, wherever they come from."""

import msgspec

from app.runtime.limits import Limits
from index.errors import InvalidInput, located
from index.filters import metadata
from index.records.types import Metadata


def check_id(item_id: str, limits: Limits) -> str:
    if (size := len(item_id.encode())) > limits.id_bytes:
        raise InvalidInput(f"The id has {size} bytes, {limits.over('id_bytes')}.", "id")
    return item_id


def check_metadata(values: Metadata, limits: Limits) -> Metadata:
    with located("metadata"):
        metadata.check_nesting(values, limits.nesting)
        if (size := len(msgspec.json.encode(values))) > limits.metadata_bytes:
            raise InvalidInput(f"The metadata has {size} bytes, {limits.over('metadata_bytes')}.")
        metadata.check_numbers(values)
    return values
