"""The batch plan and the tf.data pipeline."""
