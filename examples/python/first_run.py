"""Usage: first_run.py MODEL, for a model with a float input "x" and output "y", both [rows, 4]."""

import sys

import numpy as np
import ortlane

model = ortlane.Model(sys.argv[1])
out = model.run({"x": np.array([[1, 2, 3, 4]], np.float32)})
for value in out["y"].flat:
    print(f"{value:g}")
print(model.report())
