"""A laptop, a head and a worker on a private network. Run as root in new network, mount and PID namespaces."""

import logging
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from tests.support import ROOT

LAB = Path("/run/lab")
LAPTOP, HEAD, WORKER = "192.0.2.1", "192.0.2.10", "192.0.2.11"
ENVIRONMENT = {
    "AWS_ENDPOINT_URL": f"http://{LAPTOP}:9000",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
    "MLFLOW_DISABLE_TELEMETRY": "true",
}


def shell(script):
    subprocess.run(["sh", "-ec", script], check=True)


def make_network():
    """Ray finds a node's own address by the route to 8.8.8.8, so the bridge has that address too."""
    shell(f"""
        mount -t tmpfs none /run; mkdir -p /run/sshd {LAB}/laptop
        ip link set lo up; ip link add lab type bridge; ip link set lab up
        ip addr add {LAPTOP}/24 dev lab; ip addr add 8.8.8.8/32 dev lab
        ssh-keygen -q -t ed25519 -N '' -f {LAB}/key; ssh-keygen -q -t ed25519 -N '' -f {LAB}/host-key
    """)
    os.environ.update(ENVIRONMENT, HOME=f"{LAB}/laptop", RAY_TMPDIR=f"{LAB}/laptop")


def serve_bucket(images):
    """`s3://lab`, with the folder `images` under `data/`."""
    import boto3
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").disabled = True
    ThreadedMotoServer(LAPTOP, 9000, verbose=False).start()
    bucket = boto3.resource("s3").create_bucket(Bucket="lab")
    for file in images.rglob("*.png"):
        bucket.put_object(Key=f"data/{file.relative_to(images.parent)}", Body=file.read_bytes())


def start_node(name, address):
    """An sshd with its own processes, home and /tmp. Killing the process that is returned ends the whole node."""
    home, installed = LAB / name, Path(sys.executable).parent
    (home / "probe").mkdir(parents=True)
    variables = {"PROBE": f"{home}/probe", **ENVIRONMENT}
    variables |= {"PATH": f"{installed}:/usr/bin:/bin", "RAY_OVERRIDE_RESOURCES": '{"CPU": 1}'}
    (home / ".bashrc").write_text("".join(f"export {k}={shlex.quote(v)}\n" for k, v in variables.items()))
    (home / "passwd").write_text(Path("/etc/passwd").read_text().replace(":/root:", f":{home}:"))
    # No package can be fetched here, so the node's environment is the tests' own.
    python = home / ".medsweep" / "venv" / "bin" / "python"
    python.parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\n[ "$2" = pip ] || PYTHONPATH=~/.medsweep/source exec {sys.executable} "$@"\n')
    python.chmod(0o755)
    shell(f"""
        ip netns add {name}; ip link add {name} type veth peer name eth0 netns {name}; ip link set {name} master lab up
        ip -n {name} addr add {address}/24 dev eth0; ip -n {name} link set eth0 up; ip -n {name} link set lo up
        ip -n {name} route add 8.8.8.8 via {LAPTOP}
    """)
    options = f"-o AuthorizedKeysFile={LAB}/key.pub -o StrictModes=no -o PidFile=none -o LogLevel=ERROR -o UsePAM=yes"
    script = f"""
        mkdir {home}/kept; mount --bind {sys.prefix} {home}/kept
        mount -t tmpfs none /tmp; mount -t tmpfs none /dev/shm; mount --bind {home}/passwd /etc/passwd
        mkdir -p {sys.prefix}; mount --bind {home}/kept {sys.prefix}
        {shutil.which("sshd", path="/usr/sbin:/usr/bin")} -D -e -f /dev/null -h {LAB}/host-key {options} & wait
    """
    apart = ["nsenter", f"--net=/run/netns/{name}", "unshare", "-mpf", "--mount-proc", "--kill-child"]
    return subprocess.Popen([*apart, "sh", "-ec", script])


def write_cluster_file(path):
    """cluster-lab.yaml, with the edits that it asks of a user."""
    text = (ROOT / "cluster-lab.yaml").read_text()
    config = yaml.safe_load(text.replace("/shared/medsweep/", "s3://lab/").replace("/shared/", "s3://lab/"))
    config["provider"] |= {"head_ip": HEAD, "worker_ips": [WORKER]}
    config["auth"] = {"ssh_user": "root", "ssh_private_key": f"{LAB}/key"}
    path.write_text(yaml.safe_dump(config))
    for source in config["file_mounts"].values():
        (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(ROOT / source, path.parent / source)
    return path
