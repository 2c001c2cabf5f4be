"""How each library runs each task. Libraries are imported inside the functions, since they share no environment."""
