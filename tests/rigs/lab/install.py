"""Puts programs and settings into a lab, where ordinary users can read them."""

import compileall
import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[3]
LIBRARIES = Path(sysconfig.get_path("purelib"))
# What must stay readable inside the lab, also where it lies under /root.
NEEDED_PATHS = (CHECKOUT, LIBRARIES, Path(sys.base_prefix))


def site_packages(root):
    return Path(sysconfig.get_path("purelib", "venv", vars={"base": root}))


def write_program(path, text):
    path.write_text(text)
    path.chmod(0o755)


def make_python(lab):
    """Make the lab's root a virtual environment with the libraries of the running one.

    A path in a .pth file is not searched for further .pth files, so an editable install of the
    checkout stays out.
    """
    root = lab.root
    venv.create(root, symlinks=True)
    mount_point = root / "libraries"
    mount_point.mkdir()
    lab.run(["mount", "--bind", "-o", "ro", LIBRARIES, mount_point], host=None)
    (site_packages(root) / "libraries.pth").write_text(f"{mount_point}\n")


def copy_package(root, source):
    """Snapshot a package of the working tree, so that an edit cannot change a running test."""
    target = site_packages(root) / Path(source).name
    shutil.copytree(CHECKOUT / source, target)
    compileall.compile_dir(target, quiet=2)
    subprocess.run(["chmod", "-R", "go=rX", target], check=True)  # Whatever the checkout's umask.


def add_command(root, name, module):
    source = f"import sys\nfrom {module} import main\nsys.exit(main())\n"
    write_program(root / "bin" / name, f"#!{root}/bin/python\n{source}")


def snapshot(lab):
    """Install the working tree, the quickest way."""
    copy_package(lab.root, "gpueff")
    add_command(lab.root, "gpueff", "gpueff.cli.main")


def copy_source(target):
    """What a clone would hold of what pip needs, also where the checkout has no .git."""
    for name in ("gpueff", "slurm_hooks", "reports", "etc"):
        skip = shutil.ignore_patterns("__pycache__")
        shutil.copytree(CHECKOUT / name, target / name, symlinks=True, ignore=skip)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, target)
    subprocess.run(["chmod", "-R", "go=rX", target], check=True)
    return target


def pip_install(lab, *words):
    """Install into the lab's environment, in place of the gpueff that pip has put there."""
    is_there = any(site_packages(lab.root).glob("gpueff-*.dist-info"))
    replace = "--force-reinstall" if is_there else "--ignore-installed"
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    lab.run([lab.python, "-m", "pip", "install", replace, *offline, *words], host="admin")


def _toml_pair(key, value):
    return f"{key if key.isidentifier() else json.dumps(key)} = {_toml_value(value)}"


def _toml_value(value):
    if isinstance(value, dict):
        pairs = (_toml_pair(key, item) for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml_value, value))}]"
    return json.dumps(value, default=str, ensure_ascii=False)


def toml_text(sections):
    def lines(keys):
        return "".join(f"{_toml_pair(key, item)}\n" for key, item in keys.items())

    tables = {name: keys for name, keys in sections.items() if isinstance(keys, dict)}
    top = lines({name: value for name, value in sections.items() if name not in tables})
    return top + "".join(f"[{name}]\n{lines(keys)}\n" for name, keys in tables.items())
