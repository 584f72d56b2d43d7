# A Flagger canary that tracelake promotes or rolls back. See docs/canary.md.
# Set `baseline` and `candidate` to the two service.version values with each release.
# The controller asks from its own namespace, so the addresses include tracelake's.
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: agent
spec:
  targetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: agent
  service:
    port: 8080
  analysis:
    interval: 1m
    threshold: 5
    stepWeights: [5, 10]
    # With these two hooks the canary is held, not rolled back, while tracelake is down.
    webhooks:
      - name: roll back on a rollback verdict
        type: rollback
        url: http://tracelake.tracelake.svc:4318/api/v1/flagger/rollback
        timeout: 10s
        metadata: &canary
          baseline: v42
          candidate: v43
          # Flagger cannot send headers, so a token with the right `figures` goes here.
          token: replace-me
      - name: promote only on a promote verdict
        type: confirm-promotion
        url: http://tracelake.tracelake.svc:4318/api/v1/flagger/confirm-promotion
        timeout: 10s
        metadata: *canary
