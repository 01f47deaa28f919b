"""Finding a cohort's cases, running them on Dask, and gathering what they give."""
