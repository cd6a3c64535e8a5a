"""Prints the month of `broken_region.py` as a monitor would get it, in JSON Lines.

Each payment is scored at once. Only a fraud ever gets a label, up to five days later.
"""

import json

import numpy as np
from broken_region import month

DAY = 86_400

rng, rows = np.random.default_rng(0), month()
made_at = rows["day"].astype("datetime64[s]") + rng.integers(DAY, size=len(rows["day"]))
events = []
for number, time in enumerate(made_at):
    prediction = {"score": rows["score"][number], "region": rows["region"][number]}
    events.append((time, {"id": number, **prediction, "made_at": f"{time}Z"}))
    if rows["label"][number]:
        events.append((time + rng.integers(5 * DAY), {"id": number, "label": 1}))

events.sort(key=lambda event: event[0])
for offset, (_, event) in enumerate(events):
    print(json.dumps(event | {"offset": offset}))
