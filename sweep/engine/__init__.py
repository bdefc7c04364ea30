"""From points to rows: plan the tree of stages, run it on a Dask cluster, keep what comes."""
