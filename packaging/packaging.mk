dist_man_MANS = packaging/kordon.1

dist_pkgdata_DATA = packaging/policy.schema.json

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = packaging/completion/kordon

kubernetesdir = $(docdir)/kubernetes
dist_kubernetes_DATA = packaging/kubernetes/containerd.toml packaging/kubernetes/runtimeclass.yaml \
	packaging/kubernetes/serve.yaml

EXTRA_DIST += packaging/build-deb.sh
