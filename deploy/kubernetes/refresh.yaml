# Derives tasks and calls. Up to eight replicas divide the work, and take over from each other.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tracelake-refresh
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: tracelake
      app.kubernetes.io/component: refresh
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tracelake
        app.kubernetes.io/component: refresh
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
          args: [serve, --role=refresh, "--listen=0.0.0.0:4318"]
          envFrom:
            - configMapRef:
                name: tracelake-environment
            - secretRef:
                name: tracelake-credentials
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
            requests: { cpu: "1", memory: 1Gi }
            limits: { cpu: "4", memory: 3Gi }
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
