# kubectl apply --kustomize deploy/kubernetes, after the steps in docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# The Argo Rollouts and Flagger files have this name in their addresses.
namespace: tracelake
resources:
  - shared.yaml
  - ingest.yaml
  - refresh.yaml
  - query.yaml
  - schedules.yaml
images:
  - name: tracelake
    newName: registry.example.com/tracelake
    newTag: 0.1.0
# A change to either gives it a new name, and so restarts every role together.
configMapGenerator:
  - name: tracelake-environment
    literals:
      - TRACELAKE_LAKE=s3://traces/lake
      - TRACELAKE_CONFIG=/etc/tracelake/tracelake.toml
  - name: tracelake-settings
    files:
      - tracelake.toml
secretGenerator:
  - name: tracelake
    files:
      - token
      - figures-token
