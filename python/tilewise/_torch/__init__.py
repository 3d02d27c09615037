"""Our kernels on PyTorch's tensors. Each module uses only those above it.

runtime      what is asked of PyTorch's CUDA side
exiting      daemon threads at the end of a program
activations  what the fused ones compute
call         what a call consists of, and whether it is valid
layout       its views and broadcasts, as the C++ library's problem and strides
launch       planning it once, and running it quickly
flops        the operators' costs, for PyTorch's counter
observers    who has to see a call
derivatives  their gradients and tangents
operators    the registered operators
training     a linear layer's own node in autograd's graph
mixed        its operator in compiled training under autocast
fused        what the fused operations share
quantized    weights and activations in few bits, and their linear layer
functions    the public functions, which choose between a launch and an operator
norms        RMSNorm and LayerNorm
attention    decode attention, after what `attention_reference` computes
mixture      the expert layer and its router
sharded      a linear layer's part in tensor parallelism
modules      nn.Linear
warming      readying its kernels ahead of time
installing   our kernels behind PyTorch's own operators
models       rewriting a whole model
checkpoints  loading a quantised one
compiling    the backend of torch.compile
"""

from tilewise._torch.attention import decode_attention
from tilewise._torch.checkpoints import from_pretrained
from tilewise._torch.compiling import compile_graph
from tilewise._torch.exiting import guard_exit
from tilewise._torch.functions import grouped_matmul, linear, matmul, pad_groups, scaled_matmul
from tilewise._torch.installing import install
from tilewise._torch.launch import configure
from tilewise._torch.mixture.layer import moe, warm_up_moe
from tilewise._torch.mixture.routing import route
from tilewise._torch.models.experts import register_experts
from tilewise._torch.models.optimizing import optimize
from tilewise._torch.modules import Linear, swap_linear
from tilewise._torch.norms import layer_norm, rms_norm
from tilewise._torch.quantized.activations import quantize_fp8
from tilewise._torch.quantized.weight import QuantizedWeight, quantize
from tilewise._torch.warming import warm_up

__all__ = [
    "Linear",
    "QuantizedWeight",
    "compile_graph",
    "configure",
    "decode_attention",
    "from_pretrained",
    "grouped_matmul",
    "install",
    "layer_norm",
    "linear",
    "matmul",
    "moe",
    "optimize",
    "pad_groups",
    "quantize",
    "quantize_fp8",
    "register_experts",
    "rms_norm",
    "route",
    "scaled_matmul",
    "swap_linear",
    "warm_up",
    "warm_up_moe",
]

guard_exit()
