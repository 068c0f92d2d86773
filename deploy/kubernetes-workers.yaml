# Not run: this has never been applied to a cluster. See docs/topics.md.
#   kubectl create secret generic orefine-masked --from-literal=POLICY_KEY="$(openssl rand -base64 32)"
apiVersion: v1
kind: ConfigMap
metadata:
  # Give each version of the config a name of its own, here and in the volume below. The change then rolls out, and an
  # old pod that restarts meanwhile still finds the config that it had.
  name: orefine-masked-1
immutable: true
data:
  orefine.toml: |
    name = "masked"

    [source]
    tables = ["SHOP.*"]
    kafka = { topics = ["raw.SHOP.*"] }

    [[plugin]]
    use = "policy"
    [plugin.config]
    key = "${POLICY_KEY}"
    rules = [
      { columns = ["ORDERS.ID", "ORDERS.TOTAL"], method = "clear" },
      { columns = ["*.EMAIL"], method = "hash" },
    ]

    [sink]
    kafka = { brokers = "kafka:9092", registry = "http://registry:8081" }

    [status]
    listen = "0.0.0.0:9464"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orefine-masked
spec:
  # Workers beyond the number of input partitions stay idle.
  replicas: 4
  # A new pod whose config is refused never becomes ready, so the rollout halts and the old pods work on.
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxSurge: 50%, maxUnavailable: 0 }
  selector:
    matchLabels: { app.kubernetes.io/name: orefine, app.kubernetes.io/instance: masked }
  template:
    metadata:
      labels: { app.kubernetes.io/name: orefine, app.kubernetes.io/instance: masked }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9464" }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: orefine
          # Build deploy/Dockerfile, and push it to your own registry.
          image: registry.example.com/orefine:0.1.0
          args: ["run", "--log-format", "json"]
          envFrom:
            - secretRef: { name: orefine-masked }
          ports:
            - { name: status, containerPort: 9464 }
          livenessProbe:
            httpGet: { path: /healthz, port: status }
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: status }
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: ["ALL"] }
          volumeMounts:
            - { name: config, mountPath: /etc/orefine, readOnly: true }
            - { name: scratch, mountPath: /var/lib/orefine }
      volumes:
        - name: config
          configMap: { name: orefine-masked-1 }
        # State lives in Kafka. This holds only compiled plugins and the LOBs that they write.
        - name: scratch
          emptyDir: {}
