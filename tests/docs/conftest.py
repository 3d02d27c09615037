import functools
import os
import shutil

import pytest
import stand_ins
from pages import ROOT, TILEWISE


class Desk:
    """A reader's folder, which looks like the checkout, and their environment."""

    def __init__(self, folder, cache):
        self.folder = folder
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("XDG_")},
            "HOME": str(folder),
            "PATH": f"{TILEWISE.parent}:{ROOT / '.venv/bin'}:{os.environ['PATH']}",
            "TILEWISE": str(TILEWISE),
            "TILEWISE_CACHE_DIR": str(cache),
            "TILEWISE_STORE": str(folder / "own.db"),
            "TILEWISE_WINNERS_DIR": str(folder / "winners"),
            "POCL_CACHE_DIR": str(cache / "pocl"),
        }


@pytest.fixture(scope="session")
def desk_for(tmp_path_factory):
    """Gives each page a desk, where its commands run in order."""
    cache = tmp_path_factory.mktemp("cache")
    model = Desk(tmp_path_factory.mktemp("stand-ins"), cache)
    stand_ins.make(model.folder, model.environment)
    shutil.copytree(ROOT / "examples", model.folder / "examples")
    for folder in ["scripts", ".config/fish/completions"]:
        (model.folder / folder).mkdir(parents=True)
    for name in ["bench", "models"]:
        (model.folder / name).symlink_to(ROOT / name)
    (model.folder / "scripts/run").symlink_to(TILEWISE)

    @functools.cache
    def desk(page):
        folder = tmp_path_factory.mktemp("desk")
        shutil.copytree(model.folder, folder, symlinks=True, dirs_exist_ok=True)
        return Desk(folder, cache)

    return desk
