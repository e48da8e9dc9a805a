"""A run as a SavedModel or a CTranslate2 model, checked against its source and described by a model card."""
