"""Slurm's configuration files for a Site."""

from ClusterShell.NodeSet import NodeSet

SLURMCTLD_PORT = 6820
SLURMD_PORT = 17000


def _text(settings, extra_lines):
    """`extra_lines` replace the settings that they name."""
    named = {line.partition("=")[0].strip().lower() for line in extra_lines}
    lines = [f"{key}={value}" for key, value in settings.items() if key.lower() not in named]
    return "".join(f"{line}\n" for line in (*lines, *extra_lines))


def slurmdbd_conf(site):
    settings = {
        "DbdHost": "localhost",
        "SlurmUser": "slurm",
        "PidFile": "/run/slurm/slurmdbd.pid",
        "StorageType": "accounting_storage/mysql",
        "StorageHost": "127.0.0.1",
        "StorageUser": "slurm",
    }
    return _text(settings, site.slurmdbd_conf)


def _gres_types(site):
    entries = [entry.split(":") for node in site.nodes for entry in node.gres.split(",") if entry]
    kinds = dict.fromkeys(["gpu", "shard", *(entry[0] for entry in entries)])
    typed = dict.fromkeys(":".join(entry[:2]) for entry in entries if len(entry) > 2)
    return list(kinds), list(typed)


def _node_line(node, port, own_hostname):
    fields = {"NodeName": node.name, "CPUs": node.cpus, "RealMemory": node.memory_mib}
    if len(NodeSet(node.name)) == 1:
        hostname = node.name if own_hostname else "localhost"
        fields |= {"NodeHostname": hostname, "NodeAddr": "127.0.0.1", "Port": port}
    else:
        count = len(NodeSet(node.name))
        fields |= {
            "NodeAddr": ",".join(["127.0.0.1"] * count),
            "Port": f"[{port}-{port + count - 1}]",
        }
    fields |= {"Gres": node.gres, "Features": node.features}
    if not node.started:
        fields["State"] = "DOWN"
    return " ".join([*(f"{key}={value}" for key, value in fields.items() if value), node.extra])


def slurm_conf(site, number, root, shared_hostnames):
    """For the lab's `number`th cluster. Not every build of Slurm lets nodes share a hostname."""
    kinds, typed = _gres_types(site)
    controller = site.controller if site.several_hosts or number else "localhost"
    settings = {
        "ClusterName": site.cluster,
        "SlurmctldHost": f"{controller}(127.0.0.1)",
        "SlurmctldPort": SLURMCTLD_PORT + number,
        "SlurmUser": "slurm",
        "StateSaveLocation": root / "state" / site.cluster,
        "SlurmdSpoolDir": root / "spool" / "%n",
        "SlurmctldPidFile": "/run/slurm/slurmctld.pid",
        "SlurmdPidFile": "/run/slurm/slurmd.pid",
        "SlurmdLogFile": root / "log" / "%n.log",
        "MailProg": root / "bin" / "mail",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "MpiDefault": "none",
        "SlurmdParameters": "config_overrides",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_Core_Memory",
        "DefMemPerCPU": 2048,
        "SchedulerParameters": "sched_interval=1,batch_sched_delay=0,bf_interval=1",
        "PrologFlags": "Alloc",
        "ReturnToService": 2,
        "KillWait": 5,
        "MessageTimeout": 30,
        "PropagateResourceLimits": "NONE",
        "JobAcctGatherType": "jobacct_gather/linux",
        "JobAcctGatherFrequency": "task=1",
        "AccountingStorageType": "accounting_storage/slurmdbd",
        "AccountingStorageHost": "localhost",
        "AccountingStorageTRES": ",".join(f"gres/{name}" for name in (*kinds, *typed)),
        "GresTypes": ",".join(kinds),
    }
    if site.configless:
        settings["SlurmctldParameters"] = "enable_configless"
    lines, port = [], SLURMD_PORT + 5000 * number
    for node in site.nodes:
        lines.append(_node_line(node, port, site.several_hosts or not shared_hostnames))
        port += len(NodeSet(node.name))
    for index, (name, options) in enumerate(site.partitions.items()):
        lines.append(f"PartitionName={name} {options}{'' if index else ' Default=YES'}")
    return _text(settings, site.slurm_conf) + "".join(f"{line}\n" for line in lines)


def gres_conf(site):
    return "".join(
        f"NodeName={node.name} {line}\n" for node in site.nodes for line in node.gres_lines()
    )


def with_lines(conf, lines):
    """slurm.conf as an admin would edit it: each of `lines` replaces that setting's old line."""
    named = {line.partition("=")[0] for line in lines}
    kept = [line for line in conf.splitlines() if line.partition("=")[0] not in named]
    return "".join(f"{line}\n" for line in (*kept, *lines))
