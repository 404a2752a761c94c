from htkwrap.estimators.sequence.rescoring import Rescorer

__all__ = ["Rescorer"]
