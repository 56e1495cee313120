"""A model for other runtimes: ONNX, and a MONAI bundle."""
