"""The pages of the site that are not files here: its home, from the README, the changelog and the API reference."""

import importlib
import inspect
import pkgutil
from pathlib import Path
from typing import Any

import griffe
from mkdocs.structure.files import File

import riskmin

ROOT = Path(__file__).parents[1]


def _public_modules() -> list[Any]:
    names = (found.name for found in pkgutil.iter_modules(riskmin.__path__) if not found.name.startswith("_"))
    return [module for name in names if (module := importlib.import_module(f"riskmin.{name}")).__all__]


def _reference(module: Any) -> str:
    entries = (f"::: {module.__name__}.{name}" for name in module.__all__)
    return "\n\n".join([f"# {module.__name__}", inspect.getdoc(module), *entries])


def on_config(config: Any) -> None:
    config.nav.append({"API reference": [f"api/{module.__name__}.md" for module in _public_modules()]})


def on_files(files: Any, config: Any) -> None:
    pages = {
        "index.md": (ROOT / "README.md")
        .read_text(encoding="utf-8")
        .replace("](docs/", "](")
        .replace("](CHANGELOG", "](changelog")
        .replace("](LICENSE", "](LICENSE.txt"),
        "changelog.md": (ROOT / "CHANGELOG.md").read_text(encoding="utf-8").replace("](docs/", "]("),
        "LICENSE.txt": (ROOT / "LICENSE").read_text(encoding="utf-8"),
        **{f"api/{module.__name__}.md": _reference(module) for module in _public_modules()},
    }
    for path, content in pages.items():
        files.append(File.generated(config, path, content=content))


class FinishedDocstrings(griffe.Extension):
    """Some docstrings get their shared sections when they are imported, so the source has only placeholders."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if (obj.is_class or obj.is_function) and obj.docstring and obj.parent.is_module and "{" in obj.docstring.value:
            obj.docstring.value = inspect.getdoc(getattr(importlib.import_module(obj.module.path), obj.name))
