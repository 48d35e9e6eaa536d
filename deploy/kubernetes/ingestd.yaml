# Set the image and the config, then:
#   kubectl create secret generic millrace --from-literal=clickhouse-password=...
#   kubectl apply -f ingestd.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: ingestd
data:
  config.toml: |
    [kafka]
    brokers = ["kafka:9092"]

    [http]
    listen = "0.0.0.0:9464"

    [log]
    format = "json"

    [[pipeline]]
    name = "events"
    topics = ["events"]
    format = "json"
    to = "clickhouse://millrace:${env:CLICKHOUSE_PASSWORD}@clickhouse:9000/default"
    table = "events"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ingestd
spec:
  # The replicas share the partitions. Any beyond their number stand by.
  replicas: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: ingestd}
  template:
    metadata:
      labels: {app: ingestd}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # Time to store and commit what has been read. Being killed after it is safe.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ingestd
          image: millrace:latest
          command: [ingestd, run, --config, /etc/millrace/config.toml]
          env:
            - name: CLICKHOUSE_PASSWORD
              valueFrom:
                secretKeyRef: {name: millrace, key: clickhouse-password}
          ports:
            - {name: metrics, containerPort: 9464}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/millrace, readOnly: true}
      volumes:
        - name: config
          configMap: {name: ingestd}
