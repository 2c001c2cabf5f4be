"""A fitted model: its predictions, its SQL and its file. Nothing here imports the engine."""
