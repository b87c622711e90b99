"""The second paper's models, and XGBoost. Each is fitted to levels and stored as an ONNX graph."""
