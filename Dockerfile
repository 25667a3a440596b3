# The image of cluster-kubernetes.yaml, for the head and the workers. PyTorch's wheel brings CUDA with it.
FROM python:3.11-slim

# KubeRay's health checks call wget.
RUN apt-get update && apt-get install --yes --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

COPY . /opt/medsweep
RUN pip install --no-cache-dir --constraint /opt/medsweep/constraints.txt /opt/medsweep 'ray[default]'

# Some clouds mount the node's driver here.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 NVIDIA_DRIVER_CAPABILITIES=compute,utility RAY_USAGE_STATS_ENABLED=0

RUN useradd --create-home --uid 1000 medsweep
USER 1000
WORKDIR /home/medsweep
