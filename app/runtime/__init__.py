"""Starting TensorFlow, and the devices of this process."""
