# shellcheck shell=sh disable=SC2034
# Sourced by deb/build and rpm/build. RELEASE numbers the packages of one version.
set -eu
umask 022
packaging=$(cd "$(dirname "$0")/.." && pwd)
checkout=${packaging%/*}
dist=${DIST:-$checkout/dist}
python=$checkout/.venv/bin/python
version=$("$python" -c 'import gpueff; print(gpueff.__version__)')
release=${RELEASE:-1}
maintainer=${MAINTAINER:-The gpueff authors <gpueff@example.org>}
work=$(mktemp -d)
root=$work/root
trap 'rm -rf "$work"' EXIT
mkdir -p "$dist"

# stage PYTHON: fills $root, for the interpreter at that path on the target.
stage() {
    PYTHONPATH=$packaging "$python" -m payload "$root" "$1"
    PYTHONPATH=$packaging "$python" -m payload.libraries "$root"
    find "$root" -type d -exec chmod 755 {} + -o -type f -exec chmod 644 {} +
    find "$root/usr/lib/gpueff/bin" "$root/usr/share/gpueff/ondemand/bin" \
        -type f -exec chmod 755 {} +
    gzip -9n "$root"/usr/share/man/man?/*
}
