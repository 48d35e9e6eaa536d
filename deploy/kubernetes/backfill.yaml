# Four workers load one folder between them. A worker that fails is run again
# and goes on where it stopped. Set the image, the volume and the destination.
apiVersion: batch/v1
kind: Job
metadata:
  name: backfill
spec:
  completionMode: Indexed
  completions: 4 # keep equal to the number after the slash in --shard
  parallelism: 4
  backoffLimit: 12
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: bulkload
          image: millrace:latest
          command:
            - bulkload
            - /data/*.parquet
            - --to=clickhouse://millrace@clickhouse:9000/default
            - --table=events
            - --shard=$(SHARD)/4
          env:
            - name: SHARD
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
            - name: CLICKHOUSE_PASSWORD
              valueFrom:
                secretKeyRef: {name: millrace, key: clickhouse-password}
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: backfill-data, readOnly: true}
        - name: tmp
          emptyDir: {}
