apiVersion: apps/v1
kind: Deployment
metadata:
  name: pg2search
spec:
  # One holds the slot. The other stands by, and takes over when the slot comes free.
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: pg2search
  template:
    metadata:
      labels:
        app.kubernetes.io/name: pg2search
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9780"
    spec:
      automountServiceAccountToken: false
      # A Service called pg2search would otherwise add PG2SEARCH_* variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: pg2search
      containers:
        - name: pg2search
          image: pg2search
          args: [run, --watch, -c, /etc/pg2search/schema.json]
          envFrom:
            - secretRef:
                name: pg2search-servers
          ports:
            - name: http
              containerPort: 9780
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            # The whole folder: a file mounted by subPath is never updated.
            - name: schema
              mountPath: /etc/pg2search
              readOnly: true
      volumes:
        - name: schema
          configMap:
            name: pg2search-schema
