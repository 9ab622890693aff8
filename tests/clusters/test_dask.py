"""A Dask cluster that has been started beforehand. Its workers serve one job after another."""

import itertools
import textwrap

import pytest

from tests.calls.support import needs_monitoring
from tests.clusters.support import WORK, Cluster, finish, said

pytestmark = pytest.mark.clusters
ADDRESS = "tcp://127.0.0.1:8786"
SET = ("-p", "port/patches.py")
PORTS = itertools.count(8790)
HEAD = f"""
    import distributed, lazypatch, os, time
    client = distributed.Client({ADDRESS!r})
    def do(function, **options): return client.submit(function, pure=False, **options).result()
    def wait_for(file):
        while not os.path.exists(file): time.sleep(0.05)
"""
PLUGIN = "client.register_plugin(lazypatch.dask.Plugin())\n"


def add_worker(cluster, host, *options, **more):
    command = ("dask", "worker", ADDRESS, "--host=127.0.0.1", "--nthreads=1", "--no-dashboard")
    cluster.node(host, *command, f"--name={host}", *options, **more)
    cluster.wait_for(host, "Registered to")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("dask"))
    try:
        cluster.node(
            "head", "dask", "scheduler", "--host=127.0.0.1", "--no-dashboard", has_lazypatch=False
        )
        add_worker(cluster, "first")
        yield cluster
    finally:
        cluster.stop()


@pytest.fixture(autouse=True)
def fresh_workers(cluster):
    """A diff cannot change a constant in a module that an earlier job has loaded."""
    yield
    cluster.run("python", "-c", f"import distributed; distributed.Client({ADDRESS!r}).restart()")


def drive(cluster, program, *launcher, name="driver.py"):
    cluster.write({name: "".join(map(textwrap.dedent, (HEAD, WORK, program)))})
    return cluster.start(*launcher, name)


def run(cluster, program, *options, status=0):
    return finish(drive(cluster, program, "lazypatch", *options), status)


def test_tasks_and_their_children_are_patched_job_after_job(cluster):
    for _ in range(2):
        output, errors = run(cluster, PLUGIN + "print(do(work), do(in_child))", *SET, "--strict")
        assert (output, errors) == ("(2, 5) 2\n", "")
    assert run(cluster, PLUGIN + "print(do(work)[0])", "-p", "other.py") == ("3\n", "")
    assert finish(drive(cluster, "print(do(work), do(in_child))", "python"))[0] == "(1, 1) 1\n"
    assert not list(cluster.root.glob("cache-first/**/credentials.py"))


def test_job_without_the_plugin_is_told_at_once(cluster):
    program = "import sys; do(work); print('later', file=sys.stderr)"
    lines = run(cluster, program, *SET, status=1)[1].splitlines()
    assert "on first lack the patch sets" in lines[0] and PLUGIN.strip() in lines[0]
    assert lines[1] == "later"


def test_client_run_without_the_plugin_fails_the_job(cluster):
    assert "lack the patch sets" in said(run(cluster, "client.run(int)", *SET, status=1)[1])[0]
    output, errors = run(cluster, f"client.run(int)\n{PLUGIN}print(do(work))", *SET)
    assert output == "(2, 5)\n" and "what client.run did before the plugin" in errors


@pytest.mark.parametrize(
    ("task", "count"), [("work", 1), ("int", 0), ("lambda: (patch(), work())[1]", 0)]
)
def test_patch_outside_the_sets_is_named_if_a_worker_goes_without_it(cluster, task, count):
    program = f"""
        def patch(): __import__("lazypatch").replace("m:f", int)  # the scheduler lacks it
        patch()
        do({task})
    """
    lines = said(finish(drive(cluster, program, "python"))[1])
    assert len(lines) == count
    assert all("m:f" in line and "not patched in the program's workers" in line for line in lines)


def test_result_that_another_client_has_got_unpatched_fails_the_job(cluster):
    task = "client.submit(eval, '__import__(\"m\").f()')"
    program = f"kept = {task}; print(kept.result(), flush=True); wait_for('let go')"
    first = drive(cluster, program, "python", name="first.py")
    assert first.stdout.readline() == "1\n"
    assert run(cluster, f"{PLUGIN}print(do(work)[0])", "-p", "other.py") == ("3\n", "")
    for client in ("", f"first, client = client, distributed.Client({ADDRESS!r})\n"):
        errors = run(cluster, f"{PLUGIN}{client}{task}.result()", "-p", "other.py", status=1)[1]
        assert "computed without the patches" in said(errors)[0]
    cluster.write({"let go": ""})
    finish(first)
    assert run(cluster, f"{PLUGIN}print({task}.result())", "-p", "other.py") == ("3\n", "")


def test_earlier_results_that_are_taken_on_purpose_raise_no_alarm(cluster):
    program = f"""
        import dask.bag
        client.publish_dataset(shared=dask.bag.range(3, 1).persist())
        earlier = client.submit(abs, -4)
        distributed.wait(earlier)
        lazypatch.install("other.py")
        {PLUGIN.strip()}
        print(client.submit(str, earlier).result(), client.get_dataset("shared").sum().compute())
    """
    assert finish(drive(cluster, program, "python")) == ("4 3\n", "")
    program = PLUGIN + "print(client.get_dataset('shared').compute())"
    assert run(cluster, program, "-p", "other.py") == ("[0, 1, 2]\n", "")
    program = PLUGIN + "import dask.bag; dask.bag.range(3, 1).persist().compute()"
    errors = run(cluster, program + "; del client.datasets['shared']", "-p", "other.py", status=1)[
        1
    ]
    assert "computed without the patches" in said(errors)[0]


@pytest.mark.parametrize("ending", ["", "client.close()", "client.restart()", "os._exit(0)"])
def test_displaced_patch_fails_the_driver_and_names_the_host(cluster, ending):
    [line, _] = said(run(cluster, f"{PLUGIN}do(displace); {ending}", *SET, status=1)[1])
    assert "displaced m:f" in line and " on first: " in line


def test_worker_that_is_killed_comes_back_patched(cluster):
    program = """
        def once(first):
            if os.getpid() == first: os.kill(first, 9)
            return work()
        print(client.submit(once, do(os.getpid)).result())
    """
    assert run(cluster, PLUGIN + textwrap.dedent(program), *SET)[0] == "(2, 5)\n"


def test_second_job_with_other_sets_is_refused_until_the_first_is_gone(cluster):
    program = PLUGIN + "print(do(work)[0], flush=True); wait_for('end'); os.kill(os.getpid(), 9)"
    first = drive(cluster, program, "lazypatch", "-p", "other.py", name="first.py")
    assert first.stdout.readline() == "3\n"
    assert "serves another job with other patch sets" in run(cluster, PLUGIN, *SET, status=1)[1]
    assert run(cluster, PLUGIN + "print(do(work)[0])", "-p", "other.py") == ("3\n", "")
    cluster.write({"end": ""})
    first.communicate()
    assert "call client.restart()" in run(cluster, PLUGIN, *SET, status=1)[1]
    assert run(cluster, f"client.restart()\n{PLUGIN}print(do(work))", *SET)[0] == "(2, 5)\n"


def test_second_client_knows_a_folder_of_diffs_on_the_workers(cluster):
    program = f"{PLUGIN}first, client = client, distributed.Client({ADDRESS!r})\nprint(do(work))"
    assert run(cluster, program, "-p", "./diffs") == ("(1, 5)\n", "")


@pytest.mark.parametrize("early", ["do(work)[0]", "3"])
def test_plugin_stays_until_the_programs_last_client_closes(cluster, early):
    program = f"""
        first, client = client, distributed.Client({ADDRESS!r})
        print({early})
        first.close()
        time.sleep(1)
        print(do(work)[0])
        client.close()
    """
    assert run(cluster, PLUGIN + textwrap.dedent(program), "-p", "other.py") == ("3\n3\n", "")
    assert finish(drive(cluster, "print(do(work)[0])", "python"))[0] == "1\n"


def test_patch_that_cannot_be_undone_is_named(cluster):
    edit = "lazypatch.edit('json.tool:', 'import json', 'import json; EDITED = 1')"
    cluster.write({"lasting.py": f"import lazypatch\n{edit}"})
    program = PLUGIN + "do(lambda: __import__('json.tool').tool.EDITED); client.close()"
    [line] = said(run(cluster, program, "-p", "lasting.py")[1])
    assert "keep some patches on json until client.restart()" in line
    assert line in (cluster.root / "first.log").read_text()


def test_call_on_a_nanny_needs_no_plugin(cluster):
    assert run(cluster, "client.run(int, nanny=True)", *SET) == ("", "")


def test_worker_that_is_stuck_in_c_does_not_keep_the_client_open(cluster):
    program = f"""
        import lazypatch._clusters.dask
        def stuck():
            open({str(cluster.root / "stuck")!r}, "w").close()
            __import__("ctypes").PyDLL(None).sleep(1000)
        pid, task = do(os.getpid), client.submit(stuck)
        wait_for({str(cluster.root / "stuck")!r})
        time.sleep(0.5)
        lazypatch._clusters.dask._PATIENCE = 1
        try: client.close(timeout=20)
        finally: os.kill(pid, 9)
    """
    assert not said(run(cluster, PLUGIN + textwrap.dedent(program), "-p", "other.py")[1])
    finish(drive(cluster, "do(int)", "python"))


def test_stuck_worker_does_not_hide_that_another_lacks_the_sets(cluster):
    add_worker(cluster, "stuck", "--no-nanny")
    program = """
        import ctypes
        print(do(os.getpid, workers=["stuck"]))
        task = client.submit(lambda: ctypes.PyDLL(None).sleep(1000), workers=["stuck"])
        time.sleep(1)
    """
    pid = int(finish(drive(cluster, program, "python"))[0])
    program = f"""
        import lazypatch._clusters.dask
        lazypatch._clusters.dask._PATIENCE = 3
        try: do(work, workers=["first"]); client.close()
        finally: os.kill({pid}, 9)
    """
    assert "on first lack the patch sets" in said(run(cluster, program, *SET, status=1)[1])[0]


def test_workers_that_join_later(cluster):
    program = """
        print("ready", flush=True)
        wait_for("joined")
        print(do(work, workers=["late"]))
        client.retire_workers(names=["late", "bare"])
    """
    job = drive(cluster, PLUGIN + textwrap.dedent(program), "lazypatch", *SET)
    assert job.stdout.readline() == "ready\n"
    add_worker(cluster, "late", "--no-nanny")
    add_worker(cluster, "bare", "--no-nanny", has_lazypatch=False)
    cluster.write({"joined": ""})
    output, errors = finish(job, status=1)
    assert output == "(2, 5)\n"
    assert "a Dask worker on bare cannot be patched: lazypatch is not installed" in said(errors)[0]


@pytest.mark.parametrize("options", ["processes=True", "processes=False"])
@pytest.mark.parametrize("plugin", ["", PLUGIN])
def test_local_cluster_needs_no_plugin_and_is_not_patched_twice(cluster, options, plugin):
    cluster.write({"plus.py": "import lazypatch\nlazypatch.around('m:f', lambda f, *_: f() + 1)"})
    program = f"""
        import distributed, lazypatch
        if __name__ == "__main__":
            with distributed.Client(n_workers=1, dashboard_address=":0", {options}) as client:
                {plugin}
                print(client.submit(lambda: __import__("m").f()).result())
    """.replace(f"{PLUGIN}", PLUGIN.strip())
    cluster.write({"local.py": program})
    output, errors = cluster.run("lazypatch", "-p", "plus.py", "local.py")
    assert (output, said(errors)) == ("2\n", [])


@pytest.mark.parametrize("ending", ["client.shutdown()", "client.cluster.close(); client.close()"])
def test_no_question_goes_to_a_scheduler_that_has_ended(cluster, ending):
    program = f"""
        import distributed, lazypatch._clusters.dask
        lazypatch._clusters.dask._PATIENCE = 1000  # so a question would hang
        client = distributed.Client(n_workers=1, dashboard_address=":0", processes=True)
        {PLUGIN.strip()}
        print(client.submit(lambda: __import__("m").f()).result())
        {ending}
    """
    program = textwrap.dedent(program)
    output, errors = cluster.run("lazypatch", "-p", "other.py", "-c", program)
    assert (output, said(errors)) == ("3\n", [])


@pytest.mark.parametrize(
    ("work", "words"),
    [
        ("client.run(displace)", "lack the patch sets"),
        (f"{PLUGIN}client.run(displace)", "displaced m:f"),
        (f"{PLUGIN}do(displace); time.sleep(3)", "displaced m:f"),
        (f"{PLUGIN}do(slow_examining); do(displace)", "displaced m:f"),
        (f"{PLUGIN}do(slow_examining); do(int); do(int); do(int)", "had more to send"),
    ],
)
@pytest.mark.parametrize(
    ("timeout", "then"),
    [(3, "while client.status == 'running': time.sleep(0.05)"), (1000, "client.close()")],
)
def test_scheduler_that_crashes_hides_nothing(cluster, work, words, timeout, then):
    port = next(PORTS)
    name, address = f"own{port}", f"127.0.0.1:{port}"
    options = ("--host=127.0.0.1", "--no-dashboard")
    cluster.node("spare", "dask", "scheduler", *options, f"--port={port}")
    cluster.node(name, "dask", "worker", address, *options, "--no-nanny", "--death-timeout=60")
    cluster.wait_for(name, "Registered to")
    program = f"""
        def slow_examining():
            import lazypatch._clusters.visit as visit
            visit._MOST_SAVED, visit._SOON, visit._SELDOM = -1, 1000, 1000
            time.sleep(3)
        client = distributed.Client({address!r}, timeout={timeout})
        pid = client.run_on_scheduler(os.getpid)
    """
    ending = "\nimport lazypatch._clusters.dask as own; own._PATIENCE = 1000  # so it would hang"
    ending += f"\nos.kill(pid, 9)\n{then}"
    errors = run(cluster, textwrap.dedent(program) + work + ending, *SET, status=1)[1]
    assert words in said(errors)[0]


@pytest.mark.parametrize("client", ["local", "local.scheduler_address"])
def test_workers_are_asked_before_their_cluster_closes(cluster, client):
    program = f"""
        import distributed, lazypatch
        local = distributed.LocalCluster(n_workers=1, dashboard_address=":0")
        client = distributed.Client({client})
        lazypatch.replace("m:f", int)
        client.submit(lambda: __import__("m").f()).result()
        local.close()
    """
    [line] = said(cluster.run("python", "-c", textwrap.dedent(program))[1])
    assert "m:f" in line and "not patched in the program's workers" in line


@needs_monitoring
def test_calls_hears_the_workers_job_after_job(cluster):
    for program, count in (("do(work)", 1), ("do(int)", 0), ("do(work)", 1)):
        lines = said(run(cluster, PLUGIN + program, "-p", "other.py", "--calls")[1])
        assert lines[-1] == f"lazypatch: {count} of 1 patches ran"


@pytest.mark.parametrize(
    ("steps", "count"),
    [
        ("distributed.fire_and_forget(client.map(later, range(3)))", 3),
        ("client.publish_dataset(kept=client.map(later, range(3)))", 3),
        ("queue = distributed.Queue('kept'); list(map(queue.put, client.map(later, 'abc')))", 3),
        ("do(submit_more)", 3),
        ("running = client.submit(later, 0); wait_for(results)", 1),
    ],
)
def test_tasks_that_outlive_the_client_stay_patched(cluster, steps, count):
    results = cluster.root / "results"
    results.unlink(missing_ok=True)
    program = f"""
        results = {str(results)!r}
        def later(_):
            with open(results, "a") as file:
                time.sleep(1)
                print(work()[0], end="", file=file)
        def submit_more():
            with distributed.worker_client() as own:
                distributed.fire_and_forget(own.map(later, range(3)))
        {steps}
    """
    assert not said(run(cluster, PLUGIN + textwrap.dedent(program), "-p", "other.py")[1])
    program = f"""
        while do(work)[0] != 1 or os.path.getsize({str(results)!r}) < {count}: time.sleep(0.1)
        client.datasets.clear()
    """
    finish(drive(cluster, program, "python"))
    assert results.read_text() == "3" * count


@pytest.mark.parametrize(("use", "status"), [("__enter__", 0), ("start", 1)])
def test_task_may_be_inside_a_mock_when_the_client_closes(cluster, use, status):
    mark = cluster.root / f"mocked by {use}"
    program = f"""
        def mocks():
            from unittest import mock
            patcher = mock.patch("m.f")
            patcher.{use}()
            open({str(mark)!r}, "w").close()
            time.sleep(2)
            patcher.__exit__(None, None, None)
        running = client.submit(mocks)
        wait_for({str(mark)!r})
    """
    run(cluster, PLUGIN + textwrap.dedent(program), "-p", "other.py", status=status)
    finish(drive(cluster, "while do(work)[0] != 1: time.sleep(0.1)", "python"))


def test_asynchronous_client(cluster):
    program = f"""
        import asyncio
        async def main():
            async with distributed.Client({ADDRESS!r}, asynchronous=True) as client:
                await {PLUGIN.strip()}
                print(await client.submit(work))
                await client.submit(displace)
        asyncio.run(main())
    """
    output, errors = run(cluster, program, *SET, status=1)
    assert output == "(2, 5)\n" and "displaced" in said(errors)[0]
