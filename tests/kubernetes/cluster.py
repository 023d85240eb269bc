"""A one-node Kubernetes on containerd, set up with the files that Kordon ships."""

import json
import os
import secrets
from pathlib import Path

from tests.rigs.inside import (IMAGE, RUNTIME, attempt, await_daemon, containerd_import, output, start_daemon,
                               wait_until, write_json)

SHIPPED = Path(__file__).resolve().parents[2] / "packaging/kubernetes"
STATE = Path("/run/cluster")
KUBECONFIG = f"--kubeconfig={STATE}/kubeconfig"
PAUSE_IMAGE = "localhost/pause:1"
NODE, NODE_ADDRESS = "rig", "192.0.2.1"
PODS, SERVICES = "10.88.0.0/16", "10.96.0.0/24"
START_SECONDS = 180

CONTAINERD = f"""
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
restrict_oom_score_adj = true
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
"""
NETWORK = {"cniVersion": "1.0.0", "name": "pods", "plugins": [
    {"type": "bridge", "bridge": "cni0", "isDefaultGateway": True, "hairpinMode": True,
     "ipam": {"type": "host-local", "subnet": PODS}}]}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock", "volumePluginDir": f"{STATE}/plugins",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupDriver": "cgroupfs", "failSwapOn": False, "localStorageCapacityIsolation": False,
    "evictionHard": {"memory.available": "1Mi"},
    # These let it run without CAP_SYS_RESOURCE.
    "oomScoreAdj": 0, "maxOpenFiles": 1024, "featureGates": {"KubeletInUserNamespace": True},
}


def kubectl(*arguments, **options):
    return output("kubectl", *arguments, **options)


def create(manifest):
    kubectl("create", "--validate=false", "-f", "-", input=json.dumps(manifest))


def get(kind, *arguments):
    return json.loads(kubectl("get", kind, *arguments, "-o", "json"))


def start_containerd():
    shipped = (SHIPPED / "containerd.toml").read_text().replace('BinaryName = "kordon"', f'BinaryName = "{RUNTIME}"')
    Path("/etc/containerd/config.toml").write_text(CONTAINERD + shipped)
    write_json("/etc/cni/net.d/pods.conflist", NETWORK)
    start_daemon("containerd")
    await_daemon("containerd", "ctr", "version")
    containerd_import(["ctr", "-n", "k8s.io"], IMAGE)
    containerd_import(["ctr", "-n", "k8s.io"], PAUSE_IMAGE, 'ENTRYPOINT ["/bin/catatonit", "-P"]')


def start_api_server():
    token, key = secrets.token_hex(), STATE / "accounts.key"
    (STATE / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    output("openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", key)
    os.environ["KUBECONFIG"] = str(write_json(STATE / "kubeconfig", {
        "apiVersion": "v1", "kind": "Config", "current-context": NODE,
        "clusters": [{"name": NODE, "cluster": {"server": "https://127.0.0.1:6443", "insecure-skip-tls-verify": True}}],
        "users": [{"name": NODE, "user": {"token": token}}],
        "contexts": [{"name": NODE, "context": {"cluster": NODE, "user": NODE}}]}))
    start_daemon("etcd", f"--data-dir={STATE}/etcd")
    start_daemon("kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", f"--cert-dir={STATE}/certificates",
                 f"--advertise-address={NODE_ADDRESS}", f"--service-cluster-ip-range={SERVICES}",
                 f"--token-auth-file={STATE}/tokens", "--service-account-issuer=https://rig",
                 f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}",
                 "--disable-admission-plugins=ServiceAccount")
    await_daemon("kube-apiserver", "kubectl", "get", "--raw=/readyz", patience=START_SECONDS)


def start_node():
    start_daemon("kube-controller-manager", KUBECONFIG, "--leader-elect=false", "--secure-port=0",
                 "--controllers=job,deployment,replicaset,endpointslice,nodelifecycle,garbagecollector")
    start_daemon("kube-scheduler", KUBECONFIG, "--leader-elect=false", "--secure-port=0")
    start_daemon("kubelet", KUBECONFIG, f"--config={write_json(STATE / 'kubelet.json', KUBELET)}",
                 f"--node-ip={NODE_ADDRESS}")
    output("ip", "route", "add", SERVICES, "dev", "rig0")
    start_daemon("kube-proxy", KUBECONFIG, "--conntrack-max-per-core=0", "--oom-score-adj=0", f"--cluster-cidr={PODS}")
    await_daemon("kubelet", "kubectl", "wait", "--for=condition=Ready", "--timeout=1s", f"node/{NODE}",
                 patience=START_SECONDS)
    wait_until(lambda: "taints" not in attempt("kubectl", "get", "node", NODE, "-o", "json").stdout,
               "the node takes pods", START_SECONDS)


def start_cluster():
    os.environ["PATH"] += ":/opt/kubernetes/bin"
    STATE.mkdir()
    start_containerd()
    start_api_server()
    start_node()
    kubectl("create", "-f", SHIPPED / "runtimeclass.yaml")
