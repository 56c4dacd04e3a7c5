"""A fitted model as an ONNX file. Its graph is traced from the model's own prediction."""
