image: {repository: localhost/berth, tag: dev, pullPolicy: Never}
database: {url: "postgresql://berth@postgres:5432/postgres", existingSecret: services}
bucket: {url: "http://seaweedfs:8333/berth", existingSecret: services}
service: {type: NodePort, nodePort: 30420}
node: {kvm: none, minReadySeconds: 10}
