"""The files of a `model.tar.gz`, read without torch."""
