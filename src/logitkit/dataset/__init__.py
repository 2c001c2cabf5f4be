"""Arrays, tables, files or Dask collections in, one `Dataset` out."""
