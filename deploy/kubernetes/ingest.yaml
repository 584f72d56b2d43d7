# Stores what comes from Kafka and OTLP. Add replicas up to the number of partitions.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tracelake-ingest
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: tracelake
      app.kubernetes.io/component: ingest
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tracelake
        app.kubernetes.io/component: ingest
    spec:
      serviceAccountName: tracelake
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: tracelake
          image: tracelake
          args: [serve, --role=ingest, "--listen=0.0.0.0:4318"]
          envFrom:
            - configMapRef:
                name: tracelake-environment
            - secretRef:
                name: tracelake-credentials
                optional: true
            - secretRef:
                name: tracelake-ingest
                optional: true
          env:
            - name: TRACELAKE_TOKEN
              valueFrom:
                secretKeyRef:
                  name: tracelake
                  key: token
            - name: FIGURES_TOKEN
              valueFrom:
                secretKeyRef:
                  name: tracelake
                  key: figures-token
          ports:
            - name: http
              containerPort: 4318
            - name: grpc
              containerPort: 4317
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { cpu: "4", memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: settings, mountPath: /etc/tracelake, readOnly: true }
            - { name: spills, mountPath: /tmp }
      volumes:
        - name: settings
          configMap:
            name: tracelake-settings
        - name: spills
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: tracelake-otlp
spec:
  selector:
    app.kubernetes.io/name: tracelake
    app.kubernetes.io/component: ingest
  ports:
    - { name: http, port: 4318 }
    - { name: grpc, port: 4317 }
