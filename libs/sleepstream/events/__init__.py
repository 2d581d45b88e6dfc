"""The one definition of every event and topic. `schemas/` is generated from it."""
