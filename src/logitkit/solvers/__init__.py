"""Minimisers. Each sees only an objective, and returns a `Solution`.

What is minimised     objective, coordinates, firth_objective, symmetric, quadratic_memory
Shared parts          curvature, line_search, solution
The default solver    auto, quasi_newton, hessian_estimate, stopping, pairwise, hessian_updates, constrained
Lasso, bounds, paths  working_sets, proximal, subproblem, row_space
Textbook solvers      descent, sgd, irls, checks
"""
