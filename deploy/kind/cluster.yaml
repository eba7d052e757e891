apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
nodes:
  - role: control-plane
    extraPortMappings:
      - {containerPort: 30420, listenAddress: 127.0.0.1, hostPort: 7430}
  - role: worker
  - role: worker
