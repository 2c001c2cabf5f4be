"""One logistic regression after another, each on a copy of its rows that stays in cache. `forms` is the way in."""
