# A lab's own machines for `ray up cluster-lab.yaml`, run from this folder. docs/cluster.md has the steps.

# ---- Edit these: the machines, the login, and where results and data are.
provider:
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]
  type: local
auth:
  ssh_user: YOUR-LOGIN
  ssh_private_key: ~/.ssh/medsweep  # It is copied to the head, which logs in to the workers: make one for this alone.
head_setup_commands:
  # Every machine must see STUDY_OUT, at the same path or on S3. Only the head reads STUDY_DATA.
  - echo 'export STUDY_OUT=/shared/medsweep/runs STUDY_DATA=/shared/data RAY_ADDRESS=auto' > ~/.medsweep/head
# ---- The rest can stay.

cluster_name: medsweep-lab
auth_mode: token

file_mounts:
  ~/.medsweep/source/study: study
  ~/.medsweep/source/trainables: trainables
  ~/.medsweep/source/dashboards: dashboards
  ~/.medsweep/source/search_spaces: search_spaces
  ~/.medsweep/source/pyproject.toml: pyproject.toml
  ~/.medsweep/source/constraints.txt: constraints.txt
  ~/.medsweep/source/README.md: README.md
  ~/.medsweep/source/cluster-setup.sh: cluster-setup.sh
rsync_exclude: [__pycache__]

setup_commands:
  - bash ~/.medsweep/source/cluster-setup.sh

head_start_ray_commands:
  - ray stop
  # With the second autoscaler, no worker of the local provider ever joins.
  - >-
    RAY_enable_autoscaler_v2=0 ray start --head --port=6379 --dashboard-host=127.0.0.1
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
