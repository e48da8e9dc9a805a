import pytest

from app.cluster.topology import Topology, host_and_port
from app.config.cluster import ClusterOptions
from data_gen.base.errors import UserError

STEP = {"JOB_ID": 7, "STEP_ID": 0, "STEP_NUM_TASKS": 5, "STEP_NODELIST": "n[09-10],x", "NODEID": 1, "LOCALID": 1}


@pytest.fixture
def detect(monkeypatch):
    def under_srun(options=None, **changes):
        with monkeypatch.context() as patch:
            for name, value in (STEP | {"STEP_TASKS_PER_NODE": "2(x2),1"} | changes).items():
                if value is not None:
                    patch.setenv(f"SLURM_{name}", str(value))
            return Topology.detect(ClusterOptions(**(options or {})))

    return under_srun


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("gpu-b.lab,gpu-a.lab", "gpu-b.lab gpu-a.lab"),
        ("n[8-10]", "n8 n9 n10"),
        ("a[008-010,12],b", "a008 a009 a010 a12 b"),
        ("r[1-2]n[01,3]-ib,s[5]", "r1n01-ib r1n3-ib r2n01-ib r2n3-ib s5"),
    ],
)
def test_node_lists_are_expanded_in_their_order(detect, text, hosts):
    count = len(hosts.split())
    topology = detect(STEP_NODELIST=text, STEP_NUM_TASKS=count, STEP_TASKS_PER_NODE=f"1(x{count})", LOCALID=0)
    assert [host_and_port(address)[0] for address in topology.tasks.values()] == hosts.split()


def test_tasks_on_a_node_get_ports_and_gpus_of_their_own(detect):
    topology = detect()
    hosts, ports = zip(*map(host_and_port, topology.tasks.values()), strict=True)
    assert hosts == ("n09", "n09", "n10", "n10", "x")
    assert [port - ports[0] for port in ports] == [0, 1, 0, 1, 0]
    assert (topology.rank, topology.gpu_share, topology.is_on_loopback) == (3, (1, 2), False)
    assert detect(GPUS_PER_TASK=1).gpu_share == (0, 1)
    assert detect(NODEID=2, LOCALID=0).jobs == topology.jobs


@pytest.mark.parametrize(
    ("variables", "bound"),
    [
        ({"GPU_BIND": "none"}, False),
        ({"GPU_BIND": "verbose,none", "GPUS_PER_TASK": 1}, False),
        ({"GPU_BIND": "none", "TRES_BIND": "gres/gpu:per_task:1"}, False),
        ({"TRES_BIND": "gres/gpu:none", "GPUS_PER_TASK": 2}, False),
        ({"TRES_BIND": "gres/nic:closest+gres/gpu:verbose,none"}, False),
        ({"TRES_BIND": "gres/nic:closest", "TRES_PER_TASK": "cpu=4"}, False),
        ({"GPU_BIND": "verbose"}, False),
        ({"GPU_BIND": "verbose,single:1"}, True),
        ({"TRES_BIND": "gres/nic:none+gres/gpu:map_gpu:0,1"}, True),
        ({"TRES_PER_TASK": "cpu=4,gres/gpu=1"}, True),
    ],
)
def test_tasks_divide_the_gpus_unless_slurm_has_bound_them(detect, variables, bound):
    assert detect(**variables).gpu_share == ((0, 1) if bound else (1, 2))


def test_ports_differ_by_job_and_by_attempt(detect):
    changes = ({}, {"JOB_ID": 8}, {"STEP_ID": 1}, {"RESTART_COUNT": 1})
    ports = {host_and_port(detect(**each).tasks["worker 0"])[1] for each in changes}
    assert len(ports) == 4 and all(1024 < port < 32768 for port in ports)


def test_the_tasks_of_one_node_meet_on_loopback(detect):
    assert detect(STEP_NUM_TASKS=2, STEP_NODELIST="n1", STEP_TASKS_PER_NODE=2, NODEID=0).is_on_loopback


def test_a_batch_script_and_a_single_task_train_alone(detect):
    assert detect(STEP_NUM_TASKS=None, NTASKS=5) == detect(STEP_NUM_TASKS=1) == Topology()
    assert detect({"strategy": "mirrored"}) == detect({"num_workers": 2}) == detect(PTY_PORT=4000) == Topology()
    assert detect({"worker_hosts": "a:1,b:1", "task_index": 0}).size == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"STEP_NODELIST": None}, "SLURM_STEP_NODELIST is not set"),
        ({"STEP_NODELIST": "n[1-"}, "unbalanced brackets"),
        ({"STEP_NODELIST": "n[1-99999999999]"}, "range too large"),
        ({"STEP_TASKS_PER_NODE": "2,3"}, "do not agree"),
        ({"STEP_TASKS_PER_NODE": "2x2"}, "bad task list"),
        ({"LOCALID": 2}, "not among them"),
    ],
)
def test_variables_that_make_no_sense_are_refused(detect, changes, message):
    with pytest.raises(UserError, match=message):
        detect(**changes)
