# Three workers on your Kafka. Set `bootstrap.servers` and `image`, then:
#
#   kubectl create secret generic lockgate --from-literal=token=$(openssl rand -hex 32)
#   kubectl apply --filename deploy/kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: lockgate
data:
  worker.properties: |
    bootstrap.servers=kafka:9092
    group.id=lockgate
    listeners=http://0.0.0.0:8083
    rest.advertised.host.name=${env:POD_IP}
    config.providers=env,secrets
    config.providers.env.class=EnvVarConfigProvider
    config.providers.secrets.class=DirectoryConfigProvider
    config.providers.secrets.param.allowed.paths=/etc/lockgate-secrets
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lockgate
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: lockgate}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lockgate}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: lockgate}
      containers:
        - name: worker
          # Build it from the Dockerfile, and push it to a registry of yours.
          image: registry.example.com/lockgate:0.1.0
          args: [run, /etc/lockgate/worker.properties]
          env:
            - name: LOCKGATE_LOG_FORMAT
              value: json
            - name: LOCKGATE_TOKEN
              valueFrom:
                secretKeyRef: {name: lockgate, key: token}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: api, containerPort: 8083}
          startupProbe:
            httpGet: {path: /health/live, port: api}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /health/live, port: api}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /health, port: api}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            # Allow about 100 MB for each busy task, also for those of a worker that fails.
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/lockgate, readOnly: true}
            - {name: secrets, mountPath: /etc/lockgate-secrets, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: lockgate}
        # A connector names one of its keys as ${secrets:/etc/lockgate-secrets:KEY}.
        - name: secrets
          secret: {secretName: lockgate-connectors, optional: true}
---
apiVersion: v1
kind: Service
metadata:
  name: lockgate
spec:
  selector: {app.kubernetes.io/name: lockgate}
  ports:
    - {name: api, port: 8083, targetPort: api}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lockgate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: lockgate}
