# A GPU cluster on AWS for `ray up cluster.yaml`, run from this folder. docs/cluster.md has the steps.

# ---- Edit these: the bucket, the region and the most GPUs to pay for at once.
head_setup_commands:
  - echo 'export STUDY_OUT=s3://YOUR-BUCKET/runs STUDY_DATA=s3://YOUR-BUCKET/data RAY_ADDRESS=auto' > ~/.medsweep/head
provider:
  region: us-east-1
  type: aws
  cache_stopped_nodes: false  # `ray down` terminates instances; by default it would only stop them.
max_workers: 4
# ---- The rest can stay.

cluster_name: medsweep
auth_mode: token
upscaling_speed: 10.0
idle_timeout_minutes: 5
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # It plans, decodes and runs MLflow; no fit trains here.
    node_config:
      InstanceType: m6i.xlarge
      IamInstanceProfile: {Name: medsweep-head}  # From cluster-access.yaml.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
  # These are tried in the order of their names. One that AWS refuses, for quota or capacity, is skipped for 30 minutes.
  gpu-1-spot:
    resources: {}
    node_config:
      <<: &worker
        IamInstanceProfile: {Name: medsweep-worker}
        ImageId: *image
        MetadataOptions: {HttpTokens: required}
        BlockDeviceMappings: *disk
      InstanceType: g6.xlarge  # One L4 with 24 GB.
      InstanceMarketOptions: {MarketType: spot}
  gpu-2-spot:
    resources: {}
    node_config:
      <<: *worker
      InstanceType: g5.xlarge  # One A10G with 24 GB.
      InstanceMarketOptions: {MarketType: spot}
  gpu-3-on-demand:  # Delete this type to pay spot prices only.
    resources: {}
    node_config:
      <<: *worker
      InstanceType: g6.xlarge

# Named one by one: Ray reads every byte of a mount, and the folder may hold data, results and an environment.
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
  # A new instance may still be updating itself, and `apt-get update` does not wait for that.
  - >-
    python3 -c 'import ensurepip' || { for try in $(seq 60); do sudo apt-get -qq update && break; sleep 10; done;
    sudo apt-get -qq -o DPkg::Lock::Timeout=600 install python3-venv; }
  - bash ~/.medsweep/source/cluster-setup.sh

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; RAY_enable_autoscaler_v2=0
    RAY_AUTOSCALER_UTILIZATION_SCORER=study.execution.ray_private.first_available_node_type
    ray start --head --port=6379 --dashboard-host=127.0.0.1
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
