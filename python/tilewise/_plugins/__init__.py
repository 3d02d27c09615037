"""The plug-ins for inference servers. Each module uses only those above it.

servers    which servers and versions there are plug-ins for
gemms      the GEMMs that layers are given, and how each is readied
takeover   checking each kind of layer against the server's kernel, taking it, and the summary
layouts    a server's quantised tensors and experts, as our weights
repacking  taking those layers as they are loaded
vllm       where vLLM's layers multiply, and when they are loaded
sglang     the same for SGLang

The servers call an entry point in each of their processes, so this module imports little.
"""

from tilewise._plugins.servers import SGLANG, VLLM

load_vllm = VLLM.load_plugin
load_sglang = SGLANG.load_plugin
