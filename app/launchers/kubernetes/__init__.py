"""Kubernetes manifests that run a Lockstep command."""
