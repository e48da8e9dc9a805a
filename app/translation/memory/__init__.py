"""Translation memories: reading them, and translating with their matches."""
