"""Work on many cases. `runner` runs the tasks, and `manifest` records the files written."""
