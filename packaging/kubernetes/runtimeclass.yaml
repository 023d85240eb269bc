# A pod with `runtimeClassName: kordon` runs on Kordon. Each node needs containerd.toml too.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: kordon
handler: kordon
