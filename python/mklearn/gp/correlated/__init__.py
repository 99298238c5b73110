"""Several correlated targets, some of whose cells are missing: the multi-trait mixed model."""
