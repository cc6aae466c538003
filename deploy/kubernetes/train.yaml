# `kubectl create -f deploy/kubernetes/train.yaml`. The replicas switch to the result by themselves.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: fewlabel-train-
spec:
  backoffLimit: 2
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fewlabel
        app.kubernetes.io/component: train
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: train
          image: fewlabel-train:0.3.0  # Built with --build-arg EXTRAS=postgres,train.
          args: [train]
          envFrom:
            - secretRef: {name: fewlabel}
          resources:
            requests: {cpu: "4", memory: 4Gi}
            limits: {cpu: "4", memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: project, mountPath: /project}
            - {name: scratch, mountPath: /tmp}  # The image's home, where backbones are downloaded.
      volumes:
        - name: project
          persistentVolumeClaim: {claimName: fewlabel-project}
        - name: scratch
          emptyDir: {}
