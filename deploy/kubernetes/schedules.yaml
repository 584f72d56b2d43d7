# Checks alerts and runs schedules. One replica works, and the other takes over if it dies.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tracelake-schedules
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: tracelake
      app.kubernetes.io/component: schedules
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tracelake
        app.kubernetes.io/component: schedules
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
          args: [serve, --role=schedules, "--listen=0.0.0.0:4318"]
          envFrom:
            - configMapRef:
                name: tracelake-environment
            - secretRef:
                name: tracelake-credentials
                optional: true
            - secretRef:
                name: tracelake-schedules
                optional: true
          env:
            - name: FIGURES_TOKEN
              valueFrom:
                secretKeyRef:
                  name: tracelake
                  key: figures-token
          ports:
            - name: http
              containerPort: 4318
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
            requests: { cpu: 250m, memory: 512Mi }
            limits: { cpu: "4", memory: 6Gi }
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
