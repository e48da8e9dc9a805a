"""Corpora, datasets and runs in `s3://` and `gs://` buckets. The rest of the code sees their local copies."""
