"""Upgrades of `model.json` from earlier formats. They run in memory and change no file."""

from typing import Any


def migrate_manifest(manifest: dict[str, Any], format_version: int) -> dict[str, Any]:
    """Return `manifest`, saved with `format_version`, in the current format."""
    if format_version == 1 and manifest["input"].get("kind") == "open":
        # Format 1 has no record reader. The stored weights still give the image-only answers.
        return manifest | {"input": manifest["input"] | {"reader": "default"}}
    return manifest
