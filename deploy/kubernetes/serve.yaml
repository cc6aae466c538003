apiVersion: apps/v1
kind: Deployment
metadata:
  name: fewlabel
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: fewlabel
      app.kubernetes.io/component: serve
  template:
    metadata:
      labels: *labels
    spec:
      # A Service named fewlabel would otherwise set FEWLABEL_PORT to a tcp:// address.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 35  # The pause below, 20 s for requests, and a margin.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *labels}
      containers:
        - name: fewlabel
          image: fewlabel:0.3.0
          args: [serve]
          envFrom:
            - secretRef: {name: fewlabel}
          ports:
            - {name: http, containerPort: 3000}
          resources:  # There is a worker for each core of the limit.
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 4Gi}
          # No probe needs the database, so its outage takes no replica out of service.
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 15
            timeoutSeconds: 10
          lifecycle:
            preStop:  # Keep accepting requests until the Service has stopped sending them.
              exec: {command: [sleep, "5"]}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: project, mountPath: /project}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: project
          persistentVolumeClaim: {claimName: fewlabel-project}
        - name: scratch
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: fewlabel
spec:
  selector:
    app.kubernetes.io/name: fewlabel
    app.kubernetes.io/component: serve
  ports:
    - {name: http, port: 3000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fewlabel
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: fewlabel
      app.kubernetes.io/component: serve
