"""Finds and reads gpueff.toml."""

import dataclasses
import difflib
import os
import typing
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import tomli

from gpueff.base.errors import GpueffError
from gpueff.base.validation import build
from gpueff.settings.advice import Advice, Site
from gpueff.settings.cost import Cost, Metrics
from gpueff.settings.mail import Idle, Mail, Notify
from gpueff.settings.recording import (
    DEFAULT_SLURM_CONF,
    Collector,
    Comment,
    Hooks,
    Paths,
    Recorder,
    Service,
    Shipper,
    Slurm,
    Summary,
)
from gpueff.settings.web import Web

SYSTEM_CONFIG = "/etc/gpueff/gpueff.toml"
SYSTEM_STATE_DIR = "/var/lib/gpueff"
PREFIX_MARKER = ".gpueff-prefix"  # `setup --prefix` leaves it: state lies beside the file.
MAX_CONFIG_BYTES = 1 << 20


class ConfigError(GpueffError):
    """The configuration cannot be used."""


@dataclass
class Sections:
    paths: Paths = field(default_factory=Paths)
    service: Service = field(default_factory=Service)
    slurm: Slurm = field(default_factory=Slurm)
    hooks: Hooks = field(default_factory=Hooks)
    recorder: Recorder = field(default_factory=Recorder)
    shipper: Shipper = field(default_factory=Shipper)
    collector: Collector = field(default_factory=Collector)
    comment: Comment = field(default_factory=Comment)
    summary: Summary = field(default_factory=Summary)
    advice: Advice = field(default_factory=Advice)
    site: Site = field(default_factory=Site)
    notify: Notify = field(default_factory=Notify)
    mail: Mail = field(default_factory=Mail)
    idle: Idle = field(default_factory=Idle)
    cost: Cost = field(default_factory=Cost)
    metrics: Metrics = field(default_factory=Metrics)
    web: Web = field(default_factory=Web)


class Settings(Sections):
    """The sections, and what loading learnt about them."""

    file: str | None = None
    modified_ns = 0  # Of the file, when it was read.
    state_dir = SYSTEM_STATE_DIR
    one_machine = True  # No shared directory is set.
    unknown_keys: tuple[str, ...] = ()  # Dotted, as in "mail.smpt_host".


def find_config(given: str | None = None) -> str | None:
    return given or os.environ.get("GPUEFF_CONFIG") or usual_config()


def usual_config() -> str | None:
    """The file that is found without being named."""
    slurm_dir = os.path.dirname(os.environ.get("SLURM_CONF") or DEFAULT_SLURM_CONF)
    places = (os.path.join(slurm_dir, "gpueff.toml"), SYSTEM_CONFIG)
    return next(filter(os.path.exists, places), None)


def load_settings(given: str | None = None) -> Settings:
    """The settings in the file that is given or found. Without one, each has its default."""
    file = find_config(given)
    if file is None:
        return settings_from({})
    try:
        with open(file, encoding="utf-8-sig") as stream:
            modified_ns = os.fstat(stream.fileno()).st_mtime_ns
            text = stream.read(MAX_CONFIG_BYTES + 1)
        if len(text) > MAX_CONFIG_BYTES:
            raise ValueError("it is larger than 1 MiB")
        data = tomli.loads(text)
        real_file = os.path.realpath(file)  # A link beside slurm.conf may lead into a prefix.
        home = os.path.dirname(real_file)
        in_prefix = os.path.exists(os.path.join(home, PREFIX_MARKER))
        settings = settings_from(data, home if in_prefix else SYSTEM_STATE_DIR)
    except OSError as error:
        raise ConfigError(f"cannot read the configuration {file}: {error.strerror}") from None
    except UnicodeError:
        raise ConfigError(f"the configuration {file} is not UTF-8; save it as that") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"the configuration {file} is broken: {error}") from None
    settings.file, settings.modified_ns = real_file, modified_ns
    return settings


def settings_from(data: dict[str, Any], state_dir: str = SYSTEM_STATE_DIR) -> Settings:
    unknown = tuple(_tidy_keys(Sections, data))
    settings = build(Settings, data)
    paths = settings.paths
    settings.state_dir, settings.unknown_keys = state_dir, unknown
    settings.one_machine = not paths.shared_dir
    paths.local_dir = os.path.join(state_dir, paths.local_dir or "local")
    paths.shared_dir = os.path.join(state_dir, paths.shared_dir or "shared")
    paths.database = os.path.join(state_dir, paths.database or "gpueff.db")
    return settings


def _tidy_keys(shape: Any, table: Any, path: str = "") -> Iterator[str]:
    """Accepts `SMTP-Host` for `smtp_host`, in place, and yields the keys that mean nothing."""
    if not isinstance(table, dict):
        return
    if typing.get_origin(shape) is dict:
        for name, value in table.items():
            yield from _tidy_keys(typing.get_args(shape)[1], value, f"{path}{name}.")
    elif dataclasses.is_dataclass(shape):
        shapes = {each.name: each.type for each in dataclasses.fields(shape)}
        for key in list(table):
            name = key.lower().replace("-", "_")
            if name not in shapes:
                yield path + key
            elif name != key and name in table:
                raise ValueError(f"{path}{name} is set twice")
            else:
                table[name] = table.pop(key)
                yield from _tidy_keys(shapes[name], table[name], f"{path}{name}.")


def describe_unknown(key: str) -> str:
    """A line that names an unknown key, and the nearest known one."""
    names = {
        section.name: [each.name for each in dataclasses.fields(typing.cast(Any, section.type))]
        for section in dataclasses.fields(Sections)
    }
    known = [f"{section}.{name}" for section in names for name in names[section]]
    misplaced = [name for name in known if name.split(".")[1] == key.split(".")[-1].lower()]
    if "." in key:  # Its section is right, and the shared name would make any key look close.
        section, _, name = key.lower().partition(".")
        matches = difflib.get_close_matches(name, names.get(section, []), n=1)
        close = [f"{section}.{each}" for each in matches]
    else:
        close = difflib.get_close_matches(key.lower(), [*names, *known], n=1)
    nearest = misplaced or close
    return f"unknown setting {key}" + (f"; did you mean {nearest[0]}?" if nearest else "")


def users_config() -> str | None:
    """The real file that users' commands find. They cannot go by [slurm] conf, which is in it."""
    found = usual_config()
    return os.path.realpath(found) if found else None
