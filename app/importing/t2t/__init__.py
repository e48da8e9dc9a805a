"""What tensor2tensor left behind: its data, its checkpoints and its command lines. Only this package knows them."""
