"""The files of other programs than HTK: tables, annotations and transcripts."""
