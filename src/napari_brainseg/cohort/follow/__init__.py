"""Following every subject of a cohort from visit to visit."""
