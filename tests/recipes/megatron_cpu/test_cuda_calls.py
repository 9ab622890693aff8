"""Code written for CUDA runs on the CPU, and torch works as before."""

from tests.recipes.megatron_cpu.support import on_both_versions, torchrun, under_recipe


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
