# PostgreSQL and S3 for trying berth out: one pod each, with no TLS and no backup.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: postgres}
spec:
  serviceName: postgres
  selector: {matchLabels: {app: postgres}}
  template:
    metadata: {labels: {app: postgres}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999}
      containers:
        - name: postgres
          image: postgres:17
          command:
            - bash
            - -ec
            - |
              if [[ ! -e /data/postgres ]]; then
                  rm -rf /data/new
                  initdb --username=berth --pwfile=<(echo "$PASSWORD") --auth=scram-sha-256 \
                      --encoding=UTF8 /data/new
                  echo 'host all all all scram-sha-256' >/data/new/pg_hba.conf
                  mv /data/new /data/postgres
              fi
              chmod 0700 /data/postgres
              exec postgres -D /data/postgres -h '*' -k /tmp
          env:
            - {name: PASSWORD, valueFrom: {secretKeyRef: {name: services, key: password}}}
          readinessProbe:
            exec: {command: [pg_isready, --host=127.0.0.1, --username=berth, --dbname=postgres]}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: postgres}
spec:
  selector: {app: postgres}
  ports: [{port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: seaweedfs}
spec:
  serviceName: seaweedfs
  selector: {matchLabels: {app: seaweedfs}}
  template:
    metadata: {labels: {app: seaweedfs}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000}
      containers:
        - name: seaweedfs
          image: chrislusf/seaweedfs:4.18
          workingDir: /data
          # Only S3 asks for credentials, so only S3 listens beyond the pod.
          command: [weed, server, -dir=/data, -ip=127.0.0.1, -master.telemetry=false,
                    -master.volumeSizeLimitMB=1024, -volume.max=32,
                    -s3, -s3.ip.bind=0.0.0.0, -s3.port.iceberg=0]
          envFrom: [{secretRef: {name: services}}]
          startupProbe:
            exec:
              command:
                - sh
                - -c
                - printf 's3.bucket.create -name berth\n' | weed shell -master=127.0.0.1:9333;
                  echo s3.bucket.list | weed shell -master=127.0.0.1:9333 | grep -qw berth
            periodSeconds: 5
            timeoutSeconds: 30
            failureThreshold: 30
          readinessProbe:
            tcpSocket: {port: 8333}
            periodSeconds: 5
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 32Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: seaweedfs}
spec:
  selector: {app: seaweedfs}
  ports: [{port: 8333}]
