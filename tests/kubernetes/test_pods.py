"""Pods that choose Kordon by its RuntimeClass, on a real kubelet."""

import re
import subprocess
import unittest

from cluster import create, get, kubectl, start_cluster
from tests.rigs.inside import IMAGE, PATIENCE, RUNTIME, WAITER, EngineTest, attempt, output, wait_until

JOB_PODS = 50


def container(name, script, **more):
    return {"name": name, "image": IMAGE, "imagePullPolicy": "Never", "command": ["sh", "-c", script],
            "volumeMounts": [{"name": "shared", "mountPath": "/shared"}], **more}


def pod_spec(*containers, **more):
    return {"runtimeClassName": "kordon", "restartPolicy": "Never", "dnsPolicy": "Default", "containers": containers,
            "volumes": [{"name": "shared", "emptyDir": {}}], **more}


def create_pod(name, *containers, **more):
    create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}},
            "spec": pod_spec(*containers, **more)})


def await_containers(pod, condition, what):
    """Waits until the condition holds for the status of each, and returns them by name."""
    def reached():
        statuses = get("pod", pod)["status"].get("containerStatuses", [])
        return all(map(condition, statuses)) and {status["name"]: status for status in statuses}
    try:
        return wait_until(reached, what, 2 * PATIENCE)
    except AssertionError as error:
        raise AssertionError(f"{error}\n{kubectl('describe', 'pod', pod)}") from None


def exit_codes(pod):
    statuses = await_containers(pod, lambda status: "terminated" in status["state"], f"{pod} has ended")
    return {name: status["state"]["terminated"]["exitCode"] for name, status in statuses.items()}


def probe(**how):
    return {**how, "periodSeconds": 1, "timeoutSeconds": 5, "failureThreshold": 1}


def setUpModule():
    start_cluster()


class TwoContainers(EngineTest):
    """The pod is ready only once its HTTP, TCP and exec probes have passed."""

    @classmethod
    def setUpClass(cls):
        create_pod("pair",
                   container("web", f"httpd -h /www && touch /shared/up && {{ {WAITER}; }}",
                             startupProbe={**probe(tcpSocket={"port": 80}), "failureThreshold": PATIENCE},
                             readinessProbe=probe(httpGet={"port": 80})),
                   container("side", f"echo from the side; {WAITER}",
                             readinessProbe=probe(exec={"command": ["test", "-e", "/shared/up"]})))
        cls.addClassCleanup(kubectl, "delete", "pod", "pair")
        await_containers("pair", lambda status: status["ready"], "the pod is ready")

    def execute(self, name, script):
        return kubectl("exec", "pair", "-c", name, "--", "sh", "-ec", script)

    def test_both_run_on_the_runtime(self):
        for name in ("web", "side"):
            self.assert_on_the_runtime(self.execute(name, "cat /proc/version"))

    def test_they_share_localhost(self):
        self.assertEqual(self.execute("side", "wget -qO- http://127.0.0.1/"), "served\n")

    def test_they_share_the_empty_dir_but_neither_roots_nor_processes(self):
        self.execute("web", "echo note >/shared/note; touch /root/private")
        self.assertEqual(self.execute("side", "cat /shared/note; ls /root; ! pidof httpd"), "note\n")

    def test_exec_passes_streams_and_exit_status(self):
        done = attempt("kubectl", "exec", "-i", "pair", "-c", "side", "--", "sh", "-c", "cat; exit 5", input="text\n")
        self.assertEqual((done.returncode, done.stdout), (5, "text\n"))

    def test_exec_has_a_terminal(self):
        self.check_interactive_shell("kubectl", "exec", "-it", "pair", "-c", "side", "--", "sh")

    def test_each_has_its_own_log(self):
        self.assertEqual([kubectl("logs", "pair", "-c", name) for name in ("web", "side")],
                         ["ready\n", "from the side\nready\n"])

    def test_port_forward_reaches_the_server(self):
        with subprocess.Popen(["kubectl", "port-forward", "pair", ":80"], stdout=subprocess.PIPE, text=True) as forward:
            try:
                address = re.search(r"127\.0\.0\.1:\d+", forward.stdout.readline())[0]
                self.assertEqual(output("busybox", "wget", "-qO-", f"http://{address}/"), "served\n")
            finally:
                forward.kill()

    def test_another_pod_reaches_it_through_a_service(self):
        kubectl("expose", "pod", "pair", "--port=8080", "--target-port=80")
        address = get("service", "pair")["spec"]["clusterIP"]
        create_pod("client", container("get", f"until wget -qO- http://{address}:8080/ 2>/dev/null; do sleep 1; done"))
        self.assertEqual((exit_codes("client"), kubectl("logs", "client")), ({"get": 0}, "served\n"))


class Endings(unittest.TestCase):
    def test_each_container_has_its_own_exit_code(self):
        create_pod("codes", container("first", "touch /shared/done; exit 3"),
                   container("second", "until [ -e /shared/done ]; do sleep 0.1; done; sleep 1; exit 4"))
        self.assertEqual(exit_codes("codes"), {"first": 3, "second": 4})

    def test_a_failed_liveness_probe_stops_the_container_and_it_starts_again(self):
        script = f"[ -e /shared/ran ] && touch /shared/well; touch /shared/ran; {WAITER}"
        liveness = {**probe(exec={"command": ["test", "-e", "/shared/well"]}), "initialDelaySeconds": 2}
        create_pod("ailing", container("main", script, livenessProbe=liveness), restartPolicy="Always")
        status = await_containers("ailing", lambda status: status["restartCount"] and status["ready"], "it restarts")
        self.assertEqual(status["main"]["lastState"]["terminated"]["exitCode"], 7)

    def test_a_job_of_fifty_pods_completes(self):
        check = f"{'' if RUNTIME == 'kordon' else '!'} grep -q kordon /proc/version"
        create({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "many"}, "spec": {
            "completions": JOB_PODS, "parallelism": JOB_PODS // 2, "backoffLimit": 0,
            "template": {"spec": pod_spec(container("work", check))}}})
        wait_until(lambda: get("job", "many")["status"].get("conditions"), "the job ends", 10 * PATIENCE)
        status = get("job", "many")["status"]
        self.assertEqual((status.get("succeeded"), status.get("failed")), (JOB_PODS, None))
