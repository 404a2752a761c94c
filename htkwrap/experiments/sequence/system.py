from htkwrap.estimators.sequence.system import SequenceSystem, Space

__all__ = ["SequenceSystem", "Space"]
