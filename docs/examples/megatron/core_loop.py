"""Train a two-layer GPT with a loop on megatron.core alone (megatron-core 0.16.1 and 0.21).

It is written for GPUs, and knows nothing of lazypatch.
"""

import argparse
import os

import torch
from megatron.core import parallel_state
from megatron.core.distributed import (
    DistributedDataParallel,
    DistributedDataParallelConfig,
    finalize_model_grads,
)
from megatron.core.models.gpt import GPTModel
from megatron.core.models.gpt.gpt_layer_specs import get_gpt_layer_local_spec
from megatron.core.optimizer import OptimizerConfig, get_megatron_optimizer
from megatron.core.pipeline_parallel import get_forward_backward_func
from megatron.core.tensor_parallel import model_parallel_cuda_manual_seed
from megatron.core.transformer import TransformerConfig

VOCABULARY, LENGTH, MICRO_BATCH, MICRO_BATCHES = 128, 32, 2, 2


def parse_args():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tensor-model-parallel-size", type=int, default=1)
    parser.add_argument("--pipeline-model-parallel-size", type=int, default=1)
    parser.add_argument("--train-iters", type=int, default=30)
    return parser.parse_args()


def build_model(args):
    config = TransformerConfig(
        num_layers=2,
        hidden_size=64,
        num_attention_heads=4,
        hidden_dropout=0.0,
        attention_dropout=0.0,
        use_cpu_initialization=True,  # the same weights, however the model is split
        tensor_model_parallel_size=args.tensor_model_parallel_size,
        pipeline_model_parallel_size=args.pipeline_model_parallel_size,
        pipeline_dtype=torch.float32,
        finalize_model_grads_func=finalize_model_grads,
    )
    model = GPTModel(
        config,
        get_gpt_layer_local_spec(),
        vocab_size=VOCABULARY,
        max_sequence_length=LENGTH,
        pre_process=parallel_state.is_pipeline_first_stage(),
        post_process=parallel_state.is_pipeline_last_stage(),
    )
    return DistributedDataParallel(config, DistributedDataParallelConfig(), model.cuda())


def counting_batches():
    """Rows that count upward from a random token."""
    generator = torch.Generator().manual_seed(parallel_state.get_data_parallel_rank())
    while True:
        starts = torch.randint(VOCABULARY, (MICRO_BATCH, 1), generator=generator)
        yield ((starts + torch.arange(LENGTH + 1)) % VOCABULARY).cuda()


def forward_step(batches, model):
    rows = next(batches)
    positions = torch.arange(LENGTH, device="cuda").expand(MICRO_BATCH, LENGTH)
    future = torch.ones(1, 1, LENGTH, LENGTH, dtype=torch.bool, device="cuda").triu(1)
    losses = model(rows[:, :-1], positions, future, labels=rows[:, 1:])
    return losses, lambda losses: (losses.mean(), {"loss": losses.mean().item()})


def main():
    args = parse_args()
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    torch.distributed.init_process_group("nccl")
    parallel_state.initialize_model_parallel(
        args.tensor_model_parallel_size, args.pipeline_model_parallel_size
    )
    torch.manual_seed(0)
    model_parallel_cuda_manual_seed(0)

    model = build_model(args)
    optimizer = get_megatron_optimizer(OptimizerConfig(lr=3e-3), [model])
    batches = counting_batches()
    for step in range(1, args.train_iters + 1):
        model.zero_grad_buffer()
        optimizer.zero_grad()
        results = get_forward_backward_func()(
            forward_step_func=forward_step,
            data_iterator=batches,
            model=model,
            num_microbatches=MICRO_BATCHES,
            seq_length=LENGTH,
            micro_batch_size=MICRO_BATCH,
            forward_only=False,
        )
        optimizer.step()
        if torch.distributed.get_rank() == torch.distributed.get_world_size() - 1:
            loss = sum(result["loss"] for result in results) / len(results)
            print(f"iteration {step}/{args.train_iters} | lm loss: {loss:.6E} |", flush=True)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
