"""A Ray cluster that has been started beforehand, with three nodes."""

import json
import tempfile
import textwrap
from pathlib import Path

import pytest

from tests.calls.support import needs_monitoring
from tests.clusters.support import WORK, Cluster, finish, said

pytestmark = pytest.mark.clusters
ADDRESS = "127.0.0.1:6379"
SET = ("-p", "port/patches.py")
HEAD = f"""
    import ray
    def on(host, function, **options):
        return ray.remote(function).options(resources={{host: 0.01}}, **options)
    def connect(**options): ray.init({ADDRESS!r}, logging_level="ERROR", **options)
"""


@pytest.fixture(scope="module")
def cluster():
    with tempfile.TemporaryDirectory() as folder:  # Ray's sockets need a short path
        cluster = Cluster(Path(folder))
        options = ["--block", "--disable-usage-stats", "--node-ip-address=127.0.0.1"]
        options += ["--num-cpus=2", "--object-store-memory=100000000"]
        head = ["--head", "--port=6379", f"--temp-dir={folder}/ray", "--dashboard-host=127.0.0.1"]
        try:
            for number, host in enumerate(("head", "second", "bare")):
                own = head if host == "head" else [f"--address={ADDRESS}"]
                own += [f"--resources={json.dumps({host: 1})}"]
                own += [f"--dashboard-agent-listen-port={52365 + number}"]
                own += [f"--min-worker-port={20000 + 1000 * number}"]
                own += [f"--max-worker-port={20999 + 1000 * number}"]
                cluster.node(host, "ray", "start", *options, *own, has_lazypatch=host != "bare")
                cluster.wait_for(host, "Ray runtime started")
            yield cluster
        finally:
            cluster.stop()


def drive(cluster, program, *launcher, name="driver.py"):
    cluster.write({name: "".join(map(textwrap.dedent, (HEAD, WORK, program)))})
    return cluster.start(*launcher, name)


def run(cluster, program, *options, status=0):
    return finish(drive(cluster, program, "lazypatch", *options), status)


def test_tasks_their_children_and_restarted_actors_are_patched(cluster):
    program = """
        import os
        class Actor:
            def work(self): return work()
            def die(self): os._exit(9)
        connect()
        print(*ray.get([on("head", work).remote(), on("second", work).remote()]))
        print(ray.get(on("second", in_child).remote()))
        actor = on("second", Actor, max_restarts=1).remote()
        ray.wait([actor.die.remote()])
        print(ray.get(actor.work.options(max_task_retries=-1).remote()))
    """
    output, errors = run(cluster, program, *SET, "--strict", "--report=report.json")
    assert output.startswith("(2, 5) (2, 5)\n2\n") and "\n(2, 5)\n" in output and not said(errors)
    patches = json.loads((cluster.home / "report.json").read_text())["patches"]
    assert [each["state"] for each in patches] == ["applied", "applied"]
    assert all(each["origin"].startswith(str(cluster.home)) for each in patches)
    travelled = {each.name for each in cluster.root.glob("cache-second/parcels/*/files/**/*.py")}
    assert travelled == {"patches.py", "helper.py", "__init__.py", "kernels.py", "value.py"}


def test_jobs_at_once_have_their_own_sets(cluster):
    program = "connect(); print(ray.get(on('second', work).remote()))"
    launchers = [("lazypatch", *SET), ("lazypatch", "-p", "other.py"), ("python",)]
    jobs = [drive(cluster, program, *e, name=f"job{n}.py") for n, e in enumerate(launchers)]
    assert [finish(job)[0] for job in jobs] == ["(2, 5)\n", "(3, 1)\n", "(1, 1)\n"]


def test_own_runtime_env_and_setup_hook_keep_working(cluster):
    program = """
        import os
        def hook():
            import m
            os.environ["SEEN"] = str(m.f())
        def look():
            import yaml
            return os.environ["OWN"], os.environ["SEEN"], yaml.EDITED
        own = {"env_vars": {"OWN": "yes"}, "worker_process_setup_hook": hook}
        connect(runtime_env=own)
        other = {"env_vars": {"OWN": "task"}}
        print(ray.get(on("second", look, runtime_env=other).remote()))
        print(own["env_vars"])
    """
    edit = "lazypatch.edit('yaml:', 'import io', 'import io; EDITED = 1')"
    cluster.write({"early.py": f"import lazypatch\n{edit}"})
    start = "import lazypatch\nlazypatch.install('other.py', 'early.py')\n"
    cluster.write({"own.py": start + "".join(map(textwrap.dedent, (HEAD, program)))})
    assert cluster.run("python", "own.py")[0] == "('task', '3', 1)\n{'OWN': 'yes'}\n"


def test_job_submit_with_its_own_python_path(cluster):
    program = "ray.init(); print('gives', ray.get(on('second', work).remote()))"
    cluster.write({"job/driver.py": "".join(map(textwrap.dedent, (HEAD, WORK, program)))})
    cluster.write(
        {"job/set.py": "import lazypatch\nlazypatch.around('m:f', lambda f, *_: f() * 7)"}
    )
    cluster.write({"../fork/m.py": "def f(): return 6", "../fork/n.py": "LIMIT = 0"})
    env = json.dumps({"env_vars": {"PYTHONPATH": str(cluster.root / "fork")}})
    submit = ("ray", "job", "submit", "--address=http://127.0.0.1:8265", "--working-dir=job")
    command = ("--", "lazypatch", "-p", "set.py", "driver.py")
    assert "gives (42, 0)" in cluster.run(*submit, f"--runtime-env-json={env}", *command)[0]
    elsewhere = ("ls", "/lazypatch/driver.py")
    outside = ("lazypatch", "exec", "-p", "other.py", *submit, "--no-wait", "--", *elsewhere)
    assert "put lazypatch into its command" in said(cluster.run(*outside, status=1)[1])[0]


def test_set_that_comes_after_the_connection_is_told_at_once(cluster):
    program = "import lazypatch; connect(); lazypatch.install('other.py')"
    assert "load them before ray.init()" in said(finish(drive(cluster, program, "python"))[1])[0]


@pytest.mark.parametrize(
    ("steps", "count"),
    [
        ("patch(); connect(); do(work)", 1),
        ("patch(); connect(); do(lambda: 0)", 0),
        ("import adapter; connect(); do(work)", 1),
        ("import adapter; connect(); do(lambda: 0)", 0),
        ("patch(); connect(); do(lambda: (patch(), work())[1])", 0),
    ],
)
def test_patch_outside_the_sets_is_named_if_a_worker_goes_without_it(cluster, steps, count):
    cluster.write({"adapter.py": "import lazypatch\nlazypatch.replace('m:f', int)"})
    program = f"""
        import lazypatch
        def patch(): lazypatch.replace("m:f", int)
        def do(function): ray.get(on("second", function).remote())
        {steps}
    """
    lines = said(finish(drive(cluster, program, "python"))[1])
    assert len(lines) == count
    assert all("m:f" in line and "not patched in the program's workers" in line for line in lines)


@pytest.mark.parametrize("launcher", [("python",), ("lazypatch", "-p", "other.py")])
def test_patches_that_come_after_the_connection_are_named_in_one_line(cluster, launcher):
    cluster.write({"adapter.py": "import lazypatch\nlazypatch.replace('n:LIMIT', 2)"})
    program = """
        connect()
        import adapter, lazypatch
        lazypatch.replace("colorsys:rgb_to_hsv", int)
        print(ray.get(on("second", work).remote())[1])
    """
    output, errors = finish(drive(cluster, program, *launcher))
    [line] = said(errors)
    assert output == "1\n" and "adapter.py:2) is in no patch set, and nor are 1 more" in line


@pytest.mark.parametrize(("own", "is_direct"), [(None, True), ({"env_vars": {"A": "1"}}, False)])
def test_worker_gets_no_second_python_on_our_account(cluster, own, is_direct):
    """Ray's setup starts the worker through bash, which counts its depth in SHLVL."""
    program = f"""
        import os
        connect(runtime_env={own})
        print(*ray.get(on("second", lambda: (work(), os.environ.get("SHLVL"))).remote()))
    """
    output = run(cluster, program, *SET)[0]
    assert output.startswith("(2, 5) ") and output.endswith("None\n") == is_direct


def test_driver_without_sets_can_use_a_node_without_lazypatch(cluster):
    program = """
        import lazypatch
        lazypatch.replace("m:f", int)
        connect()
        print(ray.get(on("bare", work).remote()))
    """
    output, errors = finish(drive(cluster, program, "python"))
    assert output == "(1, 1)\n" and "on bare cannot be patched" in said(errors)[0]


SKIPPED, UNREGISTERED = "is in force on the driver, and skipped on second", "not patched on second"
ALWAYS = "z.replace('n:LIMIT', 2)\n"
HANDLED = "with z.group('g', on_failure=id): z.wrap('m:f', lambda f: f if AT_HOME else 1 / 0)"


@pytest.mark.parametrize(
    ("patch", "at_home", "status", "words"),
    [
        ("z.replace('m:f', int, when=lambda: AT_HOME)", "work()", 0, SKIPPED),
        (HANDLED, "work()", 0, f"{SKIPPED}: it has failed, and its group has fallen back: Zero"),
        ("AT_HOME and z.replace('m:f', int)", "work()", 1, UNREGISTERED),
        (ALWAYS + "AT_HOME and z.replace('m:f', int)", "pass", 0, UNREGISTERED),
        ("if AT_HOME: z.replace('m:f', int)\nelse: z.replace('m:f', str)", "pass", 0, UNREGISTERED),
        ("for _ in range(1 + AT_HOME): z.wrap('m:f', lambda f: f)", "pass", 0, UNREGISTERED),
        (
            ALWAYS + "AT_HOME and z.replace('ray.actor.ActorClass.new', int, missing='add')",
            "pass",
            0,
            UNREGISTERED,
        ),
    ],
)
def test_condition_that_holds_only_on_the_driver_is_named(cluster, patch, at_home, status, words):
    head = "import os, lazypatch as z\nAT_HOME = os.path.exists('driver.py')\n"
    unused = "\nAT_HOME and z.replace('this:s', '')"  # no worker imports that, so none lacks it
    cluster.write({"home.py": head + patch + unused})
    program = f"connect(); {at_home}; ray.get(on('second', work).remote())"
    errors = run(cluster, program, "-p", "home.py", status=status)[1]
    assert errors.count(words) == 1 and "this:s" not in errors


def test_fallback_that_comes_later_on_a_worker_is_no_difference(cluster):
    fallback = """
        import lazypatch
        with lazypatch.group("g", on_failure=lambda _: lazypatch.replace("m:f", int)):
            lazypatch.replace("m:gone", int)
    """
    cluster.write({"fallback.py": fallback})
    program = """
        import lazypatch, m
        lazypatch.install("fallback.py")
        connect()
        print(ray.get(on("second", work).remote()))
    """
    output, errors = finish(drive(cluster, program, "python"))
    assert (output, said(errors)) == ("(0, 1)\n", [])


def test_sets_see_the_drivers_folder_as_its_tasks_do(cluster):
    optional = """
        import importlib.util, lazypatch
        lazypatch.apply_diff("fix.patch", missing="skip")
        if importlib.util.find_spec("mine"): lazypatch.replace("mine.core:B", 2)
    """
    hunk = "@@ -1,2 +1,2 @@\n-A = 1\n+A = 2\n B = 1\n"
    files = {
        "sets/optional.py": optional,
        "sets/fix.patch": f"--- a/libs/mine/core.py\n+++ b/libs/mine/core.py\n{hunk}",
        "mine/__init__.py": "",
        "mine/core.py": "A = 1\nB = 1\n",
    }
    cluster.write({f"../$HOME shared/{name}": text for name, text in files.items()})
    program = """
        def look():
            from mine import core
            return core.A, core.B
        connect()
        print(ray.get(on("second", look).remote()))
    """
    launcher = ("lazypatch", "-p", "../$HOME shared/sets/optional.py")
    output, errors = finish(drive(cluster, program, *launcher, name="../$HOME shared/driver.py"))
    assert (output, said(errors)) == ("(2, 2)\n", [])


def test_task_may_bring_the_drivers_whole_environment(cluster):
    program = """
        import os
        connect()
        own = {"env_vars": {k: v for k, v in os.environ.items() if k != "LAZYPATCH_CACHE"}}
        tasks = [on("second", each, runtime_env=own).remote() for each in (work, in_child)]
        print(*ray.get(tasks, timeout=100))
    """
    output, errors = run(cluster, program, *SET)
    assert (output, said(errors)) == ("(2, 5) 2\n", [])


def test_serve_keeps_one_jobs_sets_from_the_next(cluster):
    program = """
        import sys
        from ray import serve
        connect()
        serve.start(proxy_location="Disabled")
        @serve.deployment(ray_actor_options={"num_cpus": 0, "resources": {"second": 0.01}})
        class Replica:
            def __call__(self): return work()[0]
        handle = serve.run(Replica.bind(), name=str(work()[0]), route_prefix=None)
        print("gives", handle.remote().result())
        if work()[0] == 1: serve.shutdown()
    """
    assert "gives 3" in run(cluster, program, "-p", "other.py")[0]
    assert "gives 1" in finish(drive(cluster, program, "python"))[0]


@pytest.mark.parametrize(
    "program",
    [
        "ray.get(on('second', displace).remote()); ray.shutdown()",
        """
        class Actor:
            async def go(self): displace()
        actor = on("second", Actor).remote()
        ray.get(actor.go.remote())
        ray.kill(actor)
        """,
        """
        class Actor:
            def go(self, number): number == 2999 and displace()
        actor = on("second", Actor).remote()
        ray.get([actor.go.remote(number) for number in range(3000)])
        ray.kill(actor)
        """,
        """
        class Actor:
            def go(self, number):
                import m
                if number == 2999: m.f.__code__ = (lambda: 1).__code__  # which no glance shows
        actor = on("second", Actor).remote()
        ray.get([actor.go.remote(number) for number in range(3000)])
        """,
        """
        def values():
            yield displace()
            __import__("time").sleep(1000)
        ray.get(next(on("second", values).remote()))
        """,
    ],
)
def test_displaced_patch_fails_the_driver_and_names_the_host(cluster, program):
    program = "connect()\n" + textwrap.dedent(program)
    errors = run(cluster, program, *SET, "--report=report.json", status=1)[1]
    assert "displaced m:f" in said(errors)[0] and " on second: " in said(errors)[0]
    [finding, *_] = json.loads((cluster.home / "report.json").read_text())["findings"]
    assert finding["hosts"] == ["second"]


def test_failure_counts_though_it_is_caught_and_its_worker_killed(cluster):
    cluster.write({"typo.py": "import lazypatch\nlazypatch.replace('m:g', len)"})
    program = """
        def caught():
            import os
            try: work()
            except Exception: os.kill(os.getpid(), 9)
        connect()
        ray.wait([on("second", caught, max_retries=0).remote()])
    """
    [line, _] = said(run(cluster, program, "-p", "typo.py", status=1)[1])
    assert "failed m:g" in line and " on second: " in line


@pytest.mark.parametrize(
    ("host", "words"),
    [("bare", "lazypatch is not installed there"), ("second", "No module named 'only_here'")],
)
def test_worker_that_cannot_be_patched_gives_an_error_and_no_hang(cluster, host, words):
    cluster.write({"needy/set.py": "import sys; sys.path.append('extra')\nimport only_here, other"})
    cluster.write({"extra/only_here.py": "import lazypatch\nlazypatch.replace('m:f', len)"})
    cluster.write({"needy/other.py": ""})
    program = f"""
        class Actor:
            def work(self): return work()
        connect()
        actor = on({host!r}, Actor, max_restarts=-1, max_task_retries=-1).remote()
        for result in (on({host!r}, work).remote(), actor.work.remote()):
            try: print(ray.get(result))
            except ray.exceptions.RayError as error: print("cannot be patched" in str(error))
    """
    output, errors = run(cluster, program, "-p", "needy/set.py", status=1)
    assert output.splitlines().count("True") == 2
    assert (
        f"a Ray worker on {host} cannot be patched" in said(errors)[0] and words in said(errors)[0]
    )


def test_worker_that_gets_no_task_need_not_be_patched(cluster):
    started, cancelled = (repr(str(cluster.root / each)) for each in ("started", "cancelled"))
    slow = f"""
        import lazypatch, os, time
        lazypatch.replace("m:f", int)
        if not os.path.exists("driver.py"):
            open({started}, "w").close()
            while not os.path.exists({cancelled}): time.sleep(0.05)
            raise RuntimeError("not on this node")
    """
    cluster.write({"slow.py": slow})
    program = f"""
        import os, time
        connect()
        task = on("second", work).remote()
        while not os.path.exists({started}): time.sleep(0.05)
        ray.cancel(task)
        ray.wait([task])
        open({cancelled}, "w").close()
        time.sleep(3)
    """
    assert not said(run(cluster, program, "-p", "slow.py")[1])


@needs_monitoring
def test_calls_hears_the_workers(cluster):
    program = "connect(); ray.get(on('second', in_child).remote())"
    lines = said(run(cluster, program, *SET, "--calls")[1])
    assert lines[-1] == "lazypatch: 1 of 1 patches and 0 of 1 hunks ran"


def test_ray_client_is_told_at_once(cluster):
    program = """
        try: ray.util.connect("127.0.0.1:9", connection_retries=1)
        except Exception: pass
    """
    assert "through Ray Client" in said(run(cluster, program, *SET, status=1)[1])[0]
    own = "import lazypatch; lazypatch.replace('m:f', int)" + textwrap.dedent(program)
    assert "is in no patch set" in said(finish(drive(cluster, own, "python"))[1])[0]


def test_cluster_that_the_driver_starts(cluster):
    program = """
        ray.init("local", num_cpus=1, include_dashboard=False, _node_ip_address="127.0.0.1")
        print(ray.get(ray.remote(work).remote()))
        ray.get(ray.remote(displace).remote())
    """
    output, errors = run(cluster, program, *SET, status=1)
    assert output == "(2, 5)\n" and len(said(errors)) == 2 and " more" not in said(errors)[0]
