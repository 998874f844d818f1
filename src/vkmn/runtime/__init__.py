"""Inference backends (PyTorch, OpenVINO, ONNX Runtime), graph conversion and model downloads."""
