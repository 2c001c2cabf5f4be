from logitkit.partitions import refuse_dask

__all__ = ["refuse_dask"]
