"""Opens the pickles that commit 307618e wrote."""
