apiVersion: apps/v1
kind: Deployment
metadata:
  name: rearm
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: rearm
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9788"
    spec:
      terminationGracePeriodSeconds: 45 # preStop, then 4 s for clients and 20 for a checkpoint
      automountServiceAccountToken: false
      enableServiceLinks: false # they would fill the environment with REARM_* variables
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: *labels }
      initContainers:
        # numba ignores a cache that it cannot write to, and the image is mounted read-only.
        - name: kernels
          image: rearm
          command: [cp, -r, /var/cache/rearm/., /kernels]
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: kernels, mountPath: /kernels }
      containers:
        - name: rearm
          image: rearm
          args: [run, --config, /etc/rearm/rearm.toml]
          envFrom:
            - secretRef: { name: rearm, optional: true }
          ports:
            - { name: http, containerPort: 9788 }
          lifecycle:
            # Nodes go on sending new connections for some seconds after a pod begins to terminate.
            preStop: { sleep: { seconds: 10 } }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext: *confined
          volumeMounts:
            - { name: settings, mountPath: /etc/rearm, readOnly: true }
            - { name: kernels, mountPath: /var/cache/rearm }
            - { name: rejects, mountPath: /var/lib/rearm }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: settings, configMap: { name: rearm } }
        - { name: kernels, emptyDir: {} }
        - { name: rejects, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
