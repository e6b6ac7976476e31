"""What setup and doctor say of files that Slurm or users find by a default."""

import pytest


def doctor(machine):
    return " ".join(machine.gpueff("doctor", "--config", machine.config).stdout.split())


@pytest.mark.parametrize("has_variable", [True, False])
def test_users_find_a_file_beside_slurm_conf_only_through_the_variable(machine, has_variable):
    machine.has_slurm("23.02")
    machine.prefix = machine.slurm_conf.parent
    machine.config = machine.prefix / "gpueff.toml"
    machine.configure(f'[slurm]\nconf = "{machine.slurm_conf}"')
    if not has_variable:
        del machine.env["SLURM_CONF"]
    machine.setup()
    assert ("GPUEFF_CONFIG" in machine.words) != has_variable
    assert ("only if GPUEFF_CONFIG names it" in doctor(machine)) != has_variable


def test_another_file_that_users_find_first_is_named(machine):
    machine.has_slurm("23.02")
    (other := machine.slurm_conf.with_name("gpueff.toml")).touch()
    machine.setup()
    assert f"Users find {other}" in machine.words
    assert f"they get {other}" in doctor(machine)


def test_the_plugin_is_sought_in_slurms_default_directory(machine):
    machine.has_slurm("23.02")
    machine.slurm_conf.with_name("plugstack.conf").write_text("optional gpueff.so\n")
    plugin = machine.program("lib/gpueff.so", "# gpueff-spank built for Slurm 23.02")
    machine.setup()
    assert "gpueff.so cannot be checked" in doctor(machine)
    shown = f'echo "PluginDir = {plugin.parent}"'
    machine.program("bin/scontrol", f'[ "$1" = --version ] && echo slurm 23.02.1 || {shown}')
    assert "names the SPANK plugin, built for Slurm 23.02" in doctor(machine)
    plugin.unlink()
    assert f"plugin {plugin} is missing" in doctor(machine)
