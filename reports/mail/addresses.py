"""Finds a user's address: in the map file, else by the site's command, else from the domain."""

import csv
import re
import subprocess
from collections.abc import Iterator

from reports.mail.message import bare_address
from reports.mail.transport import DeliveryError
from slurm_hooks.config.mailing import Mail
from slurm_hooks.errors import GpueffError

MAX_MAP_CHARACTERS = 32 << 20
_USER_HEADINGS = ("user", "username", "login", "loginname", "netid", "userid")
_ADDRESS_HEADINGS = ("email", "emailaddress", "mail", "mailaddress", "address")


class AddressBook:
    def __init__(self, mail: Mail) -> None:
        self._mail = mail
        self._map = read_address_map(mail.address_file) if mail.address_file else {}

    def address_of(self, user: str) -> str:
        mail = self._mail
        found = self._map.get(user.lower()) or (mail.address_command and self._ask(user))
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
        """A failure is not "unknown": falling back to the domain could reach a namesake."""
        command = self._mail.address_command
        if user.startswith("-"):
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
    addresses: dict[str, str] = {}
    columns = None
    for number, cells in _rows(text):
        if headed := _headed_columns(cells):
            columns = headed
            continue
        if not any("@" in cell for cell in cells):
            continue  # A title, a note, or a user without an address.
        user, written = _user_and_address(cells, columns, number)
        address = bare_address(written.removeprefix("mailto:"))
        if address is None or "@" not in address:
            raise ValueError(f"line {number}: {written!r:.80} is not one mail address")
        if addresses.setdefault(user.lower(), address).lower() != address.lower():
            raise ValueError(f"line {number} gives {user} a second address")
    if not addresses:
        raise ValueError("no line holds a user name and an address")
    return addresses


def _rows(text: str) -> Iterator[tuple[int, list[str]]]:
    lines = [line if not line.lstrip().startswith("#") else "" for line in text.split("\n")]
    # Only lines with an address vote: a title may hold any sign. Quoted text does not either.
    sample = re.sub(r'"[^"\n]*"', "", "\n".join(line for line in lines if "@" in line))
    count = sample.count("\n") + 1
    # The rarer a sign is in names, the sooner it is believed.
    separator = next((sign for sign in "\t;|,:=" if 2 * sample.count(sign) > count), " ")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        yield reader.line_num, [cell.strip().strip("'") for cell in cells]


def _headed_columns(cells: list[str]) -> tuple[int, int] | None:
    words = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
    users = [words.index(word) for word in _USER_HEADINGS if word in words]
    addresses = [words.index(word) for word in _ADDRESS_HEADINGS if word in words]
    is_header = users and addresses and not any("@" in cell for cell in cells)
    return (users[0], addresses[0]) if is_header else None


def _user_and_address(
    cells: list[str], columns: tuple[int, int] | None, number: int
) -> tuple[str, str]:
    if columns and len(cells) > max(columns):
        pair = [cells[column] for column in columns]
    else:
        pair = sorted(filter(None, cells), key=lambda cell: "@" in cell)
    if len(pair) > 2:
        raise ValueError(f"line {number} has over two columns; head the right ones user and email")
    if len(pair) < 2 or len(pair[0].split()) != 1:
        raise ValueError(f"line {number} must hold one user name and one address")
    return pair[0], pair[1]
