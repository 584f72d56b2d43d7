# An Argo Rollouts analysis that asks tracelake for its verdict, and a rollout that uses it.
# Each pod must report its pod-template hash as service.version. See docs/canary.md.
# The Secret is in this namespace, and holds a token with the right `figures`.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: tracelake-canary
spec:
  args:
    - name: baseline
    - name: candidate
    - name: token
      valueFrom:
        secretKeyRef:
          name: tracelake-figures
          key: token
  metrics:
    - name: verdict
      interval: 1m
      count: 120
      inconclusiveLimit: 120
      failureLimit: 0
      # An error is tried again after ten seconds, and by default the fifth aborts the rollout. This waits two hours.
      consecutiveErrorLimit: 720
      # Without this, two hours of "wait" would count as success.
      consecutiveSuccessLimit: 1
      successCondition: result == "promote"
      failureCondition: result == "rollback"
      provider:
        web:
          # The controller asks from its own namespace, so the name includes tracelake's.
          url: "http://tracelake.tracelake.svc:4318/api/v1/canary?baseline={{args.baseline}}&candidate={{args.candidate}}"
          headers:
            - key: Authorization
              value: "Bearer {{args.token}}"
          jsonPath: "{$.verdict}"
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: agent
spec:
  replicas: 10
  selector:
    matchLabels:
      app: agent
  template:
    metadata:
      labels:
        app: agent
    spec:
      containers:
        - name: agent
          image: example.com/agent:latest
          env:
            - name: RELEASE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['rollouts-pod-template-hash']
            - name: OTEL_RESOURCE_ATTRIBUTES
              value: service.version=$(RELEASE)
  strategy:
    canary:
      steps:
        - setWeight: 10
        # A step, because a background analysis counts as successful when it is terminated.
        - analysis:
            templates:
              - templateName: tracelake-canary
            args:
              - name: baseline
                valueFrom:
                  podTemplateHashValue: Stable
              - name: candidate
                valueFrom:
                  podTemplateHashValue: Latest
