"""Where files are kept: disks and buckets, atomic writes and locks."""
