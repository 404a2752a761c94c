"""From audio to frames."""
