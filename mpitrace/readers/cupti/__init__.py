"""CUPTI's records in SQLite, as nvprof and Nsight Systems store them."""
