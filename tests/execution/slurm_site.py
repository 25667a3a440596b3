"""A login node and two compute nodes under a real Slurm. Run as root in new network, mount, UTS and PID namespaces."""

import os
import subprocess
from pathlib import Path

from tests.execution.harness import wait_for
from tests.execution.lab import shell

SITE = Path("/run/site")
NODES = {"first": "192.0.2.10", "second": "192.0.2.11"}

# Nothing confines a job here, so it is medsweep that must keep to the job's cores.
_CONFIGURATION = f"""
ClusterName=site
SlurmctldHost=login
SlurmUser=root
AuthInfo=socket={SITE}/munge,cred_expire=10
StateSaveLocation={SITE}/state
SlurmdSpoolDir={SITE}/spool-%n
SlurmctldPidFile={SITE}/slurmctld.pid
SlurmdPidFile={SITE}/%n.pid
SlurmctldLogFile={SITE}/slurmctld.log
SlurmdLogFile={SITE}/%n.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=sched_interval=2,batch_sched_delay=0
MessageTimeout=60
NodeName={",".join(NODES)} CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""


def start_site():
    """The compute nodes have no route beyond the site."""
    shell(f"""
        mount -t tmpfs none /run; mkdir -p {SITE}/state; hostname login
        ip link set lo up; ip link add site type bridge; ip link set site up; ip addr add 192.0.2.1/24 dev site
        mungekey --create --keyfile {SITE}/key
        munged --force --socket {SITE}/munge --key-file {SITE}/key --pid-file {SITE}/munged.pid \\
            --log-file {SITE}/munged.log --seed-file {SITE}/seed
    """)
    hosts = {"localhost": "127.0.0.1", "login": "192.0.2.1", **NODES}
    (SITE / "hosts").write_text("".join(f"{address} {name}\n" for name, address in hosts.items()))
    (SITE / "slurm.conf").write_text(_CONFIGURATION)
    os.environ["SLURM_CONF"] = str(SITE / "slurm.conf")
    shell(f"mount --bind {SITE}/hosts /etc/hosts; slurmctld")
    for name, address in NODES.items():
        shell(f"""
            ip netns add {name}; ip link add {name} type veth peer name eth0 netns {name}
            ip link set {name} master site up
            ip -n {name} addr add {address}/24 dev eth0; ip -n {name} link set eth0 up; ip -n {name} link set lo up
            nsenter --net=/run/netns/{name} unshare --uts sh -c 'hostname {name}; slurmd'
        """)
    wait_for(lambda: slurm("sinfo", "--noheader", "--format=%D %T") == "2 idle", "both nodes", 60)


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
