# Not run: this has never been applied to a cluster. See docs/deployment.md.
#   kubectl create secret generic orefine-shop --from-literal=ORACLE_PASSWORD=...
apiVersion: v1
kind: ConfigMap
metadata:
  name: orefine-shop
data:
  orefine.toml: |
    name = "shop"

    [source]
    tables = ["SHOP.*"]
    oracle = { connect = "db.example.com:1521/ORCL", user = "orefine", password = "${ORACLE_PASSWORD}" }

    [sink]
    kafka = { brokers = "kafka:9092", registry = "http://registry:8081" }

    [status]
    listen = "0.0.0.0:9464"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orefine-shop
spec:
  # A second instance fences the first, so there is one, and the old one drains before the new one starts.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels: { app.kubernetes.io/name: orefine, app.kubernetes.io/instance: shop }
  template:
    metadata:
      labels: { app.kubernetes.io/name: orefine, app.kubernetes.io/instance: shop }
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
            - secretRef: { name: orefine-shop }
          ports:
            - { name: status, containerPort: 9464 }
          livenessProbe:
            httpGet: { path: /healthz, port: status }
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: status }
          resources:
            requests: { cpu: "1", memory: 2Gi, ephemeral-storage: 20Gi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: ["ALL"] }
          volumeMounts:
            - { name: config, mountPath: /etc/orefine, readOnly: true }
            - { name: scratch, mountPath: /var/lib/orefine }
      volumes:
        - name: config
          configMap: { name: orefine-shop }
        # State lives in Kafka. This holds only spilled transactions and compiled plugins.
        - name: scratch
          emptyDir: {}
