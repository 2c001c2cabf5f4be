"""Every lane. To add a group, write a module that lists its LANES, and name it here."""

from benchmarks.lanes import (
    absorbed,
    cliffs,
    command,
    dense,
    effects,
    figures,
    growth,
    inference,
    many,
    mixed,
    models,
    online,
    penalties,
    routes,
    scale,
    scorecards,
    serving,
    shapes,
    survey,
)

GROUPS = {
    "dense": ("Dense binary fits", dense.LANES),
    "penalties": ("Classes, sparse data and penalties", penalties.LANES),
    "inference": ("Formulas and inference", [*inference.LANES, *effects.LANES]),
    "shapes": ("Other shapes of data", shapes.LANES),
    "models": ("Other models and covariances", [*models.LANES, *survey.LANES, *scorecards.LANES]),
    "grouped": ("Random and absorbed effects", [*mixed.LANES, *absorbed.LANES]),
    "many": ("Thousands of fits in one call", many.LANES),
    "cliffs": ("Inputs that could be far slower than their size", [*cliffs.LANES, *figures.LANES]),
    "routes": ("Shapes that a solver's route exists for", routes.LANES),
    "online": ("Batches", online.LANES),
    "growth": ("Ten times the rows", growth.LANES),
    "command": ("The command and validation", command.LANES),
    "serving": ("Scoring", serving.LANES),
    "scale": ("Streamed files and Dask", scale.LANES),
}
LANES = {lane.name: lane for _, lanes in GROUPS.values() for lane in lanes}
