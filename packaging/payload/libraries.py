"""`python -m payload.libraries ROOT`: bundles the locked libraries, and lists their licences."""

import shutil
import sys
from collections.abc import Iterable
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from payload.places import CHECKOUT, SITE_PACKAGES, pip_install

OLDEST_PYTHON = "3.10"
_TARGET = {
    "python_version": OLDEST_PYTHON,
    "python_full_version": f"{OLDEST_PYTHON}.4",
    "extra": "metrics",
}


def applicable(lines: Iterable[str]) -> dict[str, str]:
    """Each name with its pin. pip itself would judge the markers by the Python that runs it."""
    requirements = (Requirement(line) for line in lines if line[:1].isalnum())
    return {
        canonicalize_name(each.name): f"{each.name}{each.specifier}"
        for each in requirements
        if each.marker is None or each.marker.evaluate(_TARGET)
    }


def installed(target: Path) -> dict[str, Distribution]:
    return {canonicalize_name(each.name): each for each in distributions(path=[str(target)])}


def missing(target: Path) -> set[str]:
    present = installed(target)
    needed = applicable(line for each in present.values() for line in each.requires or ())
    return needed.keys() - present.keys()


def licence(library: Distribution) -> str:
    metadata = library.metadata
    classes = [each for each in metadata.get_all("Classifier") or () if each.startswith("License")]
    stated = metadata.get_all("License-Expression") or classes or metadata.get_all("License")
    return ", ".join(each.split(" :: ")[-1] for each in stated or ["see its files"])


def main(root: Path) -> None:
    target = root / SITE_PACKAGES
    pins = applicable((CHECKOUT / "requirements-dev.txt").read_text().splitlines())
    while names := missing(target):
        wheels = [f"--python-version={OLDEST_PYTHON}", "--only-binary=:all:"]
        pip_install(target, *wheels, *(pins[name] for name in sorted(names)))
    notice = shutil.copy(CHECKOUT / "LICENSE", root / "usr/share/doc/gpueff/copyright")
    with open(notice, "a", encoding="utf-8") as stream:
        stream.write(
            f"\nThese libraries are bundled, each under its own terms, in\n/{SITE_PACKAGES}:\n\n"
        )
        for name, library in sorted(installed(target).items()):
            if name != "gpueff":
                stream.write(f"  {name} {library.version}: {licence(library)}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
