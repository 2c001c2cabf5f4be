from logitkit.sources.subsamples import MAX_UNEVENNESS as MAX_UNEVENNESS
