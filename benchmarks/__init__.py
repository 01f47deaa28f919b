"""Speed, memory and accuracy tables. Run `python -m benchmarks --help`."""
