"""A user's program. Usage: minilm.py MODEL CASE, where CASE is an .npz of inputs and the answer."""

import sys

import numpy as np
import ortlane

inputs = dict(np.load(sys.argv[2]))
wanted = inputs.pop("last_hidden_state")
with ortlane.Model(sys.argv[1], device="cpu") as model:
    np.testing.assert_allclose(model.run(inputs)["last_hidden_state"], wanted, atol=1e-4)
    np.testing.assert_allclose(
        model.submit(inputs).result()["last_hidden_state"], wanted, atol=1e-4
    )
    # The exception crosses from the library into the extension.
    np.testing.assert_raises(ortlane.Error, model.run, {})
print("minilm matches, with", ortlane.__file__)
