"""A table of adjusted odds ratios for a paper. Run: python examples/paper_table.py

Who died among the women and girls on the Titanic? Age is missing for some, and its effect is a curve. No girl under 18
in the second class died, and that empty cell has no maximum-likelihood estimate.
"""
