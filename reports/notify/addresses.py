"""Finds a user's address: in the map file, else by the site's command, else from the domain."""

import csv
import re
import subprocess
from collections.abc import Iterator
from typing import NamedTuple

from gpueff.base.errors import GpueffError
from gpueff.reports.notify.message import bare_address
from gpueff.reports.notify.transport import DeliveryError
from gpueff.settings.mail import Mail

MAX_MAP_CHARACTERS = 32 << 20
_MAX_TITLE_LINES = 50
_USER_NAME = re.compile(r"[\w.@$+\\-]+")
_USER_HEADINGS = ("user", "username", "login", "loginname", "netid", "userid")
_ADDRESS_HEADINGS = ("email", "emailaddress", "mail", "mailaddress", "address")


class AddressBook:
    def __init__(self, mail: Mail) -> None:
        self._mail = mail
        self._map = read_address_map(mail.address_file) if mail.address_file else {}

    def address_of(self, user: str) -> str:
        mail = self._mail
        found = self._map.get(user.lower()) or self._ask(user)
        if not found and mail.domain:
            found = f"{user}@{mail.domain.lstrip('@')}"
        if not found and (mail.address_file or mail.address_command):
            raise DeliveryError("no address is known")
        # With nothing set, the bare name goes to the local mail system, as Slurm's own mail does.
        address = bare_address(found or user)
        if address is None:
            raise DeliveryError(f"{found or user!r:.80} is not a mail address")
        return address

    def _ask(self, user: str) -> str:
        """The command's answer, or "". A failure raises, as the domain could reach a namesake."""
        command = self._mail.address_command
        if not command or user.startswith("-"):
            return ""
        try:
            done = subprocess.run(
                [*command, user],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                timeout=self._mail.timeout_s,
                encoding="utf-8",
                errors="replace",
            )
        except subprocess.TimeoutExpired:
            raise DeliveryError(f"{command[0]} did not answer") from None
        except OSError as error:
            raise GpueffError(f"[mail] address_command {command[0]}: {error.strerror}") from None
        if done.returncode:
            raise DeliveryError(f"{command[0]} exited with {done.returncode}")
        return done.stdout.strip().partition("\n")[0].strip()


def read_address_map(path: str) -> dict[str, str]:
    """Addresses by user name in lower case."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as stream:
            text = stream.read(MAX_MAP_CHARACTERS + 1)
        if len(text) > MAX_MAP_CHARACTERS:
            raise ValueError("it is larger than 32 MiB")
        if "\0" in text:
            raise ValueError("it is not UTF-8 text; save it as CSV (UTF-8)")
        return parse_address_map(text)
    except OSError as error:
        raise GpueffError(f"cannot read the address file {path}: {error.strerror}") from None
    except (ValueError, csv.Error) as error:
        raise GpueffError(f"the address file {path} cannot be used: {error}") from None


def parse_address_map(text: str) -> dict[str, str]:
    lines = ["" if line.lstrip().startswith("#") else line for line in text.split("\n")]
    heads = (_header(*each) for each in enumerate(lines[:_MAX_TITLE_LINES], 1))
    header = next(filter(None, heads), None)
    addresses: dict[str, str] = {}
    for number, cells in _headed_rows(lines, header) if header else _bare_rows(lines):
        looks_mistyped = (header or addresses) and len(cells) == 2 and "." in cells[1]
        if not (looks_mistyped or any("@" in cell for cell in cells)):
            continue  # A title, a note, or a user without an address.
        user, address = _entry(number, cells)
        if addresses.setdefault(user.lower(), address).lower() != address.lower():
            raise ValueError(f"line {number} gives {user} a second address")
    if not addresses:
        raise ValueError("no line holds a user name and an address")
    return addresses


class _Header(NamedTuple):
    line_number: int
    separator: str
    user_column: int
    address_column: int


def _separator(line: str) -> str:
    """The line's separator. Signs that names and addresses seldom hold are tried first."""
    unquoted = re.sub(r'"[^"]*"', "", line)
    return next((sign for sign in "\t;|,:" if sign in unquoted), " ")


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _header(number: int, line: str) -> _Header | None:
    separator = _separator(line)
    words = [re.sub(r"[\W_]", "", cell.lower()) for cell in _cells(line, separator)]
    users = [words.index(word) for word in _USER_HEADINGS if word in words]
    addresses = [words.index(word) for word in _ADDRESS_HEADINGS if word in words]
    is_sentence = separator == " " and len(list(filter(None, words))) > 2
    if "@" in line or is_sentence or not (users and addresses):
        return None
    return _Header(number, separator, users[0], addresses[0])


def _headed_rows(lines: list[str], header: _Header) -> Iterator[tuple[int, list[str]]]:
    """Each row's user and address. A cell in quotes may span lines."""
    body = (f"{line.strip(' ')}\n" for line in lines[header.line_number :])
    reader = csv.reader(body, delimiter=header.separator, skipinitialspace=True)
    columns = (header.user_column, header.address_column)
    for cells in reader:
        chosen = [cells[at].strip() for at in columns] if len(cells) > max(columns) else []
        # What remains of a short row is kept, so that an address in it cannot go unnoticed.
        yield header.line_number + reader.line_num, chosen or [" ".join(cells)]


def _bare_rows(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Each line's cells, the address last."""
    for number, line in enumerate(lines, 1):
        cells = filter(None, _cells(line, _separator(line)))
        yield number, sorted(cells, key=lambda cell: "@" in cell)


def _entry(number: int, cells: list[str]) -> tuple[str, str]:
    if len(cells) > 2:
        raise ValueError(f"line {number} has over two columns; head the right ones user and email")
    if len(cells) < 2 or not cells[0]:
        raise ValueError(f"line {number} must hold a user name and an address, each in its column")
    user, address = cells[0], bare_address(cells[1].removeprefix("mailto:"))
    if not _USER_NAME.fullmatch(user):
        raise ValueError(f"line {number}: {user!r:.80} is not a user name")
    if address is None or "@" not in address:
        raise ValueError(f"line {number}: {cells[1]!r:.80} is not one mail address")
    return user, address
