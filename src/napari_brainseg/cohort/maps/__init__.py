"""Where a cohort's lesions lie in the template, and how that differs between subjects."""
