"""Data that ships beside the packages, in a checkout and in a wheel alike."""

from pathlib import Path

_ROOT = Path(__file__).resolve().parent.parent

TEMPLATES = _ROOT / "templates"
DEMO = _ROOT / "examples" / "demo"
SKILLS = _ROOT / "skills"
