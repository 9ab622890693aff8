"""The recipe against real torch and Megatron: 0.21 (`megatron`) and 0.16.1 (`heavy`)."""

import importlib.util
import json
import re
import socket
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

RECIPE = "lazypatch.recipes.megatron_cpu"
EXAMPLES = ROOT / "docs" / "examples" / "megatron"
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
TENSOR_PARALLEL = ("--tensor-model-parallel-size", 2)
PIPELINE_PARALLEL = ("--pipeline-model-parallel-size", 2)


def on_both_versions(test):
    return pytest.mark.heavy(pytest.mark.megatron(test))


def torchrun(project, ranks, *script, patches=RECIPE):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    return project.lazypatch(
        *("exec", "--strict", "-p", patches, Path(sys.executable).with_name("torchrun")),
        *("--master-addr", "127.0.0.1", "--master-port", port, "--nproc-per-node", ranks, *script),
        env=LOOPBACK,
    )


def losses(result):
    return [float(loss) for loss in re.findall(r"\| lm loss: (\S+) \|", result.stdout)]


def under_recipe(project, program):
    project.write({"program.py": program})
    return project.lazypatch("--strict", "-p", RECIPE, "program.py").stdout


def assert_falls(run):
    assert len(run) == 30
    assert max(run[-5:]) < min(run[:5]) - 1


def test_loading_the_recipe_imports_no_library_and_each_patch_has_a_reason(project):
    output = under_recipe(
        project,
        """
        import sys
        import lazypatch

        assert not {"torch", "megatron", "triton", "wrapt"} & set(sys.modules)
        assert all(patch.reason for patch in lazypatch.patches())
        print({patch.state for patch in lazypatch.patches()})
        """,
    )
    assert output == "{'pending'}\n"


PRETRAIN = pytest.param("pretrain.py", marks=pytest.mark.megatron)
CORE_LOOP = pytest.param("core_loop.py", marks=pytest.mark.heavy)
CORE_LOOP_ON_BOTH = pytest.param("core_loop.py", marks=[pytest.mark.heavy, pytest.mark.megatron])


@pytest.mark.parametrize("script", [PRETRAIN, CORE_LOOP_ON_BOTH])
def test_the_loss_falls_and_tensor_parallel_sizes_agree(project, script):
    whole = losses(torchrun(project, 1, EXAMPLES / script))
    split = losses(torchrun(project, 2, EXAMPLES / script, *TENSOR_PARALLEL))
    assert_falls(whole)
    assert split == pytest.approx(whole, abs=1e-4)


@pytest.mark.parametrize("script", [PRETRAIN, CORE_LOOP])
def test_a_pipeline_of_two_stages_trains(project, script):
    assert_falls(losses(torchrun(project, 2, EXAMPLES / script, *PIPELINE_PARALLEL)))


@pytest.mark.megatron
def test_a_resumed_run_with_recomputation_draws_the_same_dropout(project):
    run = (EXAMPLES / "pretrain.py", *TENSOR_PARALLEL, "--train-iters", 4)
    run += ("--hidden-dropout", 0.3, "--attention-dropout", 0.3)
    first = torchrun(project, 2, *run, "--save", "saved", "--save-interval", 2)
    resumed = torchrun(
        *(project, 2, *run, "--load", "saved", "--ckpt-step", 2, "--recompute-granularity", "full"),
        *("--recompute-method", "uniform", "--recompute-num-layers", 1),
    )
    assert len(losses(first)) == 4
    assert losses(resumed) == pytest.approx(losses(first)[2:], abs=1e-5)
    assert "CPU RNG state changed" not in first.stdout + first.stderr


@pytest.mark.megatron
def test_experts_bf16_and_the_distributed_optimizer_train(project):
    result = torchrun(
        *(project, 2, EXAMPLES / "pretrain.py", "--train-iters", 6, "--bf16"),
        *("--use-distributed-optimizer", "--overlap-grad-reduce", "--overlap-param-gather"),
        *("--num-experts", 2, "--expert-model-parallel-size", 2, "--disable-bias-linear"),
        *("--moe-token-dispatcher-type", "alltoall", "--position-embedding-type", "rope"),
        *("--distributed-backend", "nccl", "--num-workers", 1, "--disable-jit-fuser"),
        *("--eval-iters", 1, "--eval-interval", 3),
    )
    run = losses(result)
    assert len(run) == 6
    assert run[-1] < run[0] - 0.1


@pytest.mark.parametrize("script", [PRETRAIN, CORE_LOOP])
def test_the_examples_answer_help(project, script):
    result = project.lazypatch("-p", RECIPE, EXAMPLES / script, "--help")
    assert "--tensor-model-parallel-size" in result.stdout


@on_both_versions
def test_check_passes_and_skips_only_what_is_not_installed(project):
    report = json.loads(project.lazypatch("check", "--json", "-p", RECIPE).stdout)
    training = [
        p["state"] for p in report["patches"] if p["target"].startswith("megatron.training")
    ]
    others = [
        p["state"] for p in report["patches"] if p["target"].startswith(("torch", "megatron.core"))
    ]
    assert report["ok"]
    assert set(others) == {"applied"}
    assert set(training) == {
        "applied" if importlib.util.find_spec("megatron.training") else "skipped"
    }


@pytest.mark.megatron
def test_a_scoped_dummy_lets_training_import_and_torch_sees_no_triton(project):
    output = project.code(
        """
        import importlib.util
        import sys
        import lazypatch

        lazypatch.dummy("triton", visible_to="megatron", version="3.5.0")
        lazypatch.replace("megatron.training.print_rank_0", lambda text: print("patched", text))
        assert "torch" not in sys.modules and "megatron" not in sys.modules

        import megatron.training.training
        import torch.utils._triton

        assert [patch.state for patch in lazypatch.patches()] == ["applied", "applied"]
        assert not torch.utils._triton.has_triton_package()
        assert "triton" not in sys.modules and importlib.util.find_spec("triton") is None
        store = torch.distributed.HashStore()
        torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
        megatron.training.training.print_datetime("now")
        """,
        env=LOOPBACK,
    )
    assert output.splitlines()[-1].startswith("patched [now]")


@on_both_versions
def test_what_is_meant_for_a_gpu_lands_on_the_cpu(project):
    output = under_recipe(
        project,
        """
        import torch

        x = torch.ones(2)
        made = []
        for gpu in ("cuda", "cuda:1", torch.device("cuda", 0), torch.cuda.current_device()):
            made += [torch.zeros(2, device=gpu), torch.tensor([1], device=gpu), x.cuda(gpu)]
            made += [torch.rand_like(x, device=gpu), x.new_ones(2, device=gpu), x.to(device=gpu)]
            made += [torch.nn.Linear(2, 2, device=gpu).to(gpu).cuda().weight]
            assert x.to(gpu, torch.half).dtype == torch.half
        made += [torch.empty(2, pin_memory=True), x.pin_memory()]
        print({tensor.device.type for tensor in made})

        assert x.type() == "torch.cuda.FloatTensor"
        assert x.long().type(x.type()).dtype == torch.float
        assert x.type(dtype=torch.cuda.HalfTensor).dtype == torch.half
        assert x.to("meta").type() == "torch.meta.FloatTensor"

        start = torch.cuda.current_stream().record_event()
        with torch.cuda.device(0), torch.cuda.stream(torch.cuda.Stream()):
            x.record_stream(torch.cuda.current_stream())
        assert start.elapsed_time(torch.cuda.default_stream().record_event()) > 0
        assert torch.cuda.memory_stats()["allocated_bytes.all.peak"] == 0
        assert not torch.cuda.is_available() and not x.cuda().is_cuda and x.cuda() is x
        """,
    )
    assert output == "{'cpu'}\n"


@on_both_versions
def test_torch_still_knows_its_own_functions(project):
    output = under_recipe(
        project,
        """
        import sys
        import megatron.core
        import torch
        import torch.utils._triton

        x = torch.ones(2)
        with torch.device("meta"):
            made = [torch.nn.Linear(2, 2).weight, torch.arange(2), torch.tensor([1.0])]
            made += [torch.zeros(2, device="cuda"), torch.zeros_like(x)]
        print(*(tensor.device for tensor in made))

        def add_one(x):
            return x + torch.ones(2)

        def add_one_on_gpu(x):
            return x + torch.ones(2, device="cuda")

        print(torch.jit.script(add_one)(x).tolist())
        print(torch.compile(add_one_on_gpu, backend="aot_eager", fullgraph=True)(x).tolist())
        try:
            torch.jit.script(add_one_on_gpu)(x)
        except RuntimeError as error:
            print("CUDA" in str(error))

        assert torch.nn.LazyLinear(3).to("cuda").cuda()(x).shape == (3,)
        assert not torch.utils._triton.has_triton_package() and "triton" not in sys.modules
        """,
    )
    assert output.splitlines() == ["meta meta meta cpu cpu", "[2.0, 2.0]", "[2.0, 2.0]", "True"]


@on_both_versions
def test_ranks_share_one_random_stream_and_each_has_its_own(project):
    project.write(
        {
            "draw.py": """
                import pathlib
                import torch
                from megatron.core import parallel_state, tensor_parallel

                torch.distributed.init_process_group("nccl", device_id=torch.device("cuda:0"))
                parallel_state.initialize_model_parallel(torch.cuda.device_count())
                tensor_parallel.model_parallel_cuda_manual_seed(1)
                with tensor_parallel.get_cuda_rng_tracker().fork():
                    own = torch.rand(1, device="cuda").item()
                shared = torch.rand(1, device="cuda").item()
                pathlib.Path(f"rank{torch.distributed.get_rank()}").write_text(f"{own} {shared}")
                torch.distributed.destroy_process_group()
            """
        }
    )
    torchrun(project, 2, "draw.py")
    own, shared = zip(*(p.read_text().split() for p in project.root.glob("rank?")), strict=True)
    assert (len(set(own)), len(set(shared))) == (2, 1)


@pytest.mark.heavy
def test_ranks_and_their_data_loader_workers_are_patched_exactly_once(project):
    project.write(
        {
            "m.py": "def f(): return 0",
            "count.py": """
                import lazypatch

                lazypatch.wrap("m:f", lambda f: lambda: f() + 1)
            """,
            "train.py": """
                import json, os, pathlib
                import lazypatch
                import torch
                from m import f

                def probe():
                    return f(), len(lazypatch.patches()), os.getpid()

                class Probes(torch.utils.data.Dataset):
                    def __len__(self):
                        return 1

                    def __getitem__(self, index):
                        return probe()

                if __name__ == "__main__":
                    seen = [probe()]
                    for start in ("fork", "spawn", "forkserver"):
                        seen += torch.utils.data.DataLoader(
                            Probes(), batch_size=None, num_workers=1, multiprocessing_context=start
                        )
                    pathlib.Path("rank" + os.environ["RANK"]).write_text(json.dumps(seen))
            """,
        }
    )
    torchrun(project, 2, "train.py", patches="count.py")
    seen = [probe for path in project.root.glob("rank?") for probe in json.loads(path.read_text())]
    assert len({pid for _, _, pid in seen}) == 8
    assert [(calls, patches) for calls, patches, _ in seen] == [(1, 1)] * 8
