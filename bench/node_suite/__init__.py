"""Runs the `onnx` package's backend node cases through ortlane, beside plain ONNX Runtime."""
