"""Where the shipped recipes and templates are: inside an installed package, or beside it in a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]
_ROOT = PACKAGE / "assets" if (PACKAGE / "assets").is_dir() else PACKAGE.parent
RECIPES = _ROOT / "recipes"
TEMPLATES = _ROOT / "templates"
MODELS = PACKAGE.parent / "models"  # only in a checkout, since they have another licence
