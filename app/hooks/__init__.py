"""The user's callbacks and metrics, and MLflow."""
