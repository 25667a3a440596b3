# One study on Kubernetes, as a KubeRay job: `kubectl create -f cluster-kubernetes.yaml`. docs/cluster.md has the steps.
# Edit the study, the bucket, the image and maxReplicas.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: medsweep
spec:
  entrypoint: >-
    python -m study.run covidx_depth_sweep --address auto
    --data s3://YOUR-BUCKET/data/covidx --out s3://YOUR-BUCKET/runs
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}  # It plans and decodes; no fit trains here.
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: head
              image: &image YOUR-REGISTRY/medsweep
              envFrom: &credentials
                - secretRef: {name: medsweep-bucket, optional: true}
              resources:
                requests: &head {cpu: "4", memory: 14Gi}
                limits: *head
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                envFrom: *credentials
                resources:
                  requests: &worker {cpu: "3", memory: 12Gi, nvidia.com/gpu: "1"}
                  limits: *worker
