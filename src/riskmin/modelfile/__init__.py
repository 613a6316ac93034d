"""Model files: a zip of JSON and .npy members, with a format version and no pickle."""

from riskmin.modelfile._errors import ModelFileError
from riskmin.modelfile._file import load, save

__all__ = ["ModelFileError", "load", "save"]
