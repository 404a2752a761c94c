"""What a reader must find out about each utterance, where the user decides what there is."""

from htkwrap.data.sources import Corpus, Source


def needed_labels(source: Source) -> list[str]:
    """A reference needs neither speakers nor emotions, and a timeline brings its own emotions."""
    if not isinstance(source, Corpus):
        return []
    return [] if source.timeline else ["emotion"]
