# A Job that envscan gates, for `kubectl create -f`. The image must hold envscan. Give both containers the
# same variables, volumes and working folder.
#
# An environment fault fails the Job at once, and so does a failed scan under `strict`. After a node fault
# (status 3) a new pod is scheduled, up to backoffLimit times. It never cordons a node.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: train-
spec:
  backoffLimit: @RETRIES@
  podFailurePolicy:
    rules:
    - action: FailJob
      onExitCodes: {containerName: envscan, operator: In, values: [1, 2]}
  template:
    spec:
      restartPolicy: Never
      initContainers:
      - name: envscan
        image: @IMAGE@
        command: @CHECK@
        resources: @RESOURCES@
        terminationMessagePolicy: FallbackToLogsOnError  # the findings show in `kubectl describe pod`
      containers:
      - name: job
        image: @IMAGE@
        command: @COMMAND@
        resources: @RESOURCES@
