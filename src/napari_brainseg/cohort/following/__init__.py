"""Following lesions from visit to visit, in one patient or a cohort."""
