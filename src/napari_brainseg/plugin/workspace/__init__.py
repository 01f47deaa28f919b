"""The open patients and their visits. Nothing here needs Qt."""
