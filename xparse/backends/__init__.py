"""The ONNX Runtime and torch backends, and their thread, memory and precision settings."""
