"""A user's own Passenger in a lab, set as Open OnDemand sets it, with Apache in nginx's place."""

import json
from dataclasses import dataclass
from pathlib import Path

from tests.rigs.lab.install import write_program

MODULES = Path("/usr/lib/apache2/modules")
PREFIX = "/pun/sys/gpueff"

_CONF = """
LoadModule mpm_event_module {modules}/mod_mpm_event.so
LoadModule authz_core_module {modules}/mod_authz_core.so
LoadModule alias_module {modules}/mod_alias.so
LoadModule env_module {modules}/mod_env.so
LoadModule passenger_module {modules}/mod_passenger.so
ServerName localhost
Listen 127.0.0.1:{port}
StartServers 1
PidFile {folder}/pid
ErrorLog /dev/stderr
DocumentRoot {folder}

PassengerDisableSecurityUpdateCheck on
PassengerDisableAnonymousTelemetry on
PassengerRoot /usr/lib/ruby/vendor_ruby/phusion_passenger/locations.ini
PassengerInstanceRegistryDir {folder}
PassengerDataBufferDir {folder}
PassengerSpawnDir {folder}
PassengerUserSwitching off
PassengerDefaultUser {user}
PassengerLoadShellEnvvars off
PassengerSpawnMethod direct
PassengerPython {folder}/python

Alias {prefix} {app}/public
<Location {prefix}>
    PassengerBaseURI {prefix}
    PassengerAppRoot {app}
    SetEnv PATH /opt/ood/ondemand/root/usr/bin
    SetEnv PYTHONPATH {folder}/other-libraries
</Location>
"""
_FETCH = """
import http.client, json, sys
connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
connection.request("GET", sys.argv[2], headers={"Host": "ondemand.example.edu"})
answer = connection.getresponse()
print(json.dumps([answer.status, dict(answer.headers), answer.read().decode()]))
"""


@dataclass
class Answer:
    status: int
    headers: dict
    text: str


class Passenger:
    """It ends with the lab."""

    def __init__(self, lab, app, user, port):
        self._lab, self._port = lab, port
        folder = lab.home(user) / "pun"
        lab.run(["mkdir", "-p", folder / "other-libraries"], user)
        (folder / "other-libraries/flask.py").write_text("raise ImportError('not for gpueff')\n")
        write_program(folder / "python", '#!/bin/sh\nexec "$PWD/bin/python" "$@"\n')
        values = {"folder": folder, "app": app, "user": user, "port": port}
        (folder / "httpd.conf").write_text(_CONF.format(modules=MODULES, prefix=PREFIX, **values))
        apache = ["/usr/sbin/apache2", "-DFOREGROUND", "-d", folder, "-f", folder / "httpd.conf"]
        lab.spawn(["env", "-i", f"USER={user}", *apache], f"passenger-{user}", user)
        lab.wait_for((folder / "pid").exists, f"{user}'s Passenger")

    def get(self, path):
        fetch = [self._lab.python, "-S", "-c", _FETCH, self._port, path]
        return Answer(*json.loads(self._lab.run(fetch).stdout))
