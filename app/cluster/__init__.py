"""TF_CONFIG, strategies, local workers and Kubernetes manifests."""
