"""The example scripts train on the CPU under the recipe."""

import json
import re

import pytest

from tests.calls.support import findings
from tests.recipes.megatron_cpu.support import RECIPE, torchrun
from tests.support import ROOT

EXAMPLES = ROOT / "docs" / "examples" / "megatron"
TENSOR_PARALLEL = ("--tensor-model-parallel-size", 2)
PIPELINE_PARALLEL = ("--pipeline-model-parallel-size", 2)


def losses(result):
    return [float(loss) for loss in re.findall(r"\| lm loss: (\S+) \|", result.stdout)]


def assert_falls(run):
    assert len(run) == 30
    assert max(run[-5:]) < min(run[:5]) - 1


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


@pytest.mark.megatron
def test_calls_shows_no_bypass_on_two_ranks(project):
    run = (EXAMPLES / "pretrain.py", *TENSOR_PARALLEL, "--train-iters", 1)
    assert torchrun(project, 2, *run, calls=True).stderr.endswith(" patches ran\n")
    unused = findings(json.loads((project.root / "calls.json").read_text()), "unused")
    assert "torch:eye" in unused and not {"torch:zeros", "torch.cuda:device_count"} & set(unused)


@pytest.mark.megatron
def test_calls_says_that_compiled_code_never_starts(project):
    program = """
        import torch
        @torch.compile(backend="eager", fullgraph=True)
        def add(x): return x + torch.ones(2, device="cuda")
        print(add(torch.zeros(2)).tolist())
    """
    project.write({"program.py": program})
    result = project.lazypatch("--calls", "-p", RECIPE, "program.py")
    assert result.stdout == "[1.0, 1.0]\n"
    assert "patches ran, or more: torch.compile" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("script", [PRETRAIN, CORE_LOOP])
def test_the_examples_answer_help(project, script):
    result = project.lazypatch("-p", RECIPE, EXAMPLES / script, "--help")
    assert "--tensor-model-parallel-size" in result.stdout
