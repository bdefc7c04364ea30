from tests.cluster.servers import dask_server, s3, s3_endpoint, slurm

__all__ = ["dask_server", "s3", "s3_endpoint", "slurm"]
