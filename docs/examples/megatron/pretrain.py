"""Train a two-layer GPT on mock data through megatron.training.pretrain (megatron-core 0.21).

It takes all of Megatron's options, such as --tensor-model-parallel-size 2. It is written for
GPUs, and knows nothing of lazypatch.
"""

import sys

import torch
from megatron.core.datasets.blended_megatron_dataset_builder import BlendedMegatronDatasetBuilder
from megatron.core.datasets.gpt_dataset import GPTDatasetConfig, MockGPTDataset
from megatron.core.enums import ModelType
from megatron.training import get_args, get_tokenizer, pretrain
from megatron.training.argument_utils import gpt_config_from_args, pretrain_cfg_container_from_args
from megatron.training.arguments import parse_and_validate_args
from megatron.training.global_vars import set_run_config

DEFAULTS = """
    --num-layers 2 --hidden-size 64 --num-attention-heads 4
    --seq-length 32 --max-position-embeddings 32 --hidden-dropout 0 --attention-dropout 0
    --micro-batch-size 2 --global-batch-size 4 --train-iters 30 --lr 3e-3
    --log-interval 1 --eval-iters 0 --eval-interval 1000 --num-workers 0
    --mock-data --tokenizer-type NullTokenizer --vocab-size 128 --make-vocab-size-divisible-by 64
    --distributed-backend gloo --transformer-impl local --use-cpu-initialization
    --no-masked-softmax-fusion --no-bias-gelu-fusion --no-bias-dropout-fusion --no-rope-fusion
    --no-gradient-accumulation-fusion --no-persist-layer-norm
"""


def build_datasets(sizes, vp_stage=None):
    args = get_args()
    config = GPTDatasetConfig(
        random_seed=args.seed,
        sequence_length=args.seq_length,
        tokenizer=get_tokenizer(),
        reset_position_ids=False,
        reset_attention_mask=False,
        eod_mask_loss=False,
    )
    return BlendedMegatronDatasetBuilder(MockGPTDataset, sizes, lambda: True, config).build()


build_datasets.is_distributed = True  # every rank reads the data, so no batch is broadcast


def mean_loss(losses):
    total = losses.float().sum()
    count = torch.tensor(losses.numel(), dtype=torch.int, device="cuda")
    return total, count, {"lm loss": torch.stack([total.detach(), count])}


def forward_step(batches, model):
    batch = {name: tensor.cuda() for name, tensor in next(batches).items()}
    losses = model(
        batch["tokens"], batch["position_ids"], batch["attention_mask"], labels=batch["labels"]
    )
    return losses, mean_loss


if __name__ == "__main__":
    sys.argv[1:1] = DEFAULTS.split()  # first, so that the command line wins
    args = parse_and_validate_args()
    config = pretrain_cfg_container_from_args(args, gpt_config_from_args(args))
    set_run_config(config)
    pretrain(config, build_datasets, ModelType.encoder_or_decoder, forward_step)
