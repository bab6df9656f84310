"""Data that ships beside the packages, in a checkout and in a wheel alike."""

from pathlib import Path

_ROOT = Path(__file__).resolve().parent.parent

TEMPLATES = _ROOT / "templates"
# One file for each role, named after it. Nothing else lists the roles.
ROLE_TEXTS = {file.stem: file for file in sorted((TEMPLATES / "roles").glob("*.md"))}
DEMO = _ROOT / "examples" / "demo"
SKILLS = _ROOT / "skills"
