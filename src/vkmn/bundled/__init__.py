"""Paths of the package data: presets, trained weights, starter facts and the demo image."""

from pathlib import Path

BUNDLED_DIRECTORY = Path(__file__).parent
STARTER_FACTS = BUNDLED_DIRECTORY / "starter_facts.csv"
CATEGORIES = BUNDLED_DIRECTORY / "categories.json"  # model-written
DEMO_PHOTO = BUNDLED_DIRECTORY / "coffee.jpg"  # by Rachel Michetti, CC0
TEXT_FIELDS = BUNDLED_DIRECTORY / "scene_text" / "fields.json"  # model-written
TEXT_CLASSIFIER = BUNDLED_DIRECTORY / "scene_text" / "classifier.safetensors"
