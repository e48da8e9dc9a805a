"""The workers of one job: who they are, how they meet and exchange messages, and how they stop."""
