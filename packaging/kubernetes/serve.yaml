# kordon serve as an ordinary pod, with no privilege and no RuntimeClass. Its sandboxes end with the pod.
# It needs an image with Kordon's package, whose system folders are also the template "base", and a key:
#   kubectl create secret generic kordon --from-literal=key="e2b_$(openssl rand -hex 32)"
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kordon
spec:
  # A sandbox is known only to the server that made it.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: kordon}
  template:
    metadata:
      labels: {app: kordon}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: kordon
          image: localhost/kordon:1
          command: [kordon, serve]
          args:
            - --listen=0.0.0.0:7420
            - --host=kordon
            - --host=kordon.$(NAMESPACE).svc
            - --memory=512m
            - --timeout=1h
            - --max-sandboxes=100
          env:
            - {name: HOME, value: /home/kordon}
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: E2B_API_KEY
              valueFrom:
                secretKeyRef: {name: kordon, key: key}
          ports:
            - {name: api, containerPort: 7420}
            - {name: guests, containerPort: 7421}
          readinessProbe:
            tcpSocket: {port: api}
          # All sandboxes together must fit in this.
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /home/kordon}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: kordon
spec:
  selector: {app: kordon}
  ports:
    - {name: api, port: 7420}
    - {name: guests, port: 7421}
