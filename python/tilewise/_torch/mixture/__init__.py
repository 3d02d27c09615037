"""Mixtures of experts. Each module uses only those above it.

planning   what the layer and the router share of a launch
routing    the router
call       what a call of the layer consists of, and whether it is valid
composed   the layer from PyTorch's operators, for gradients and where there is no kernel
launch     the layer by our kernels
layer      the public functions and the operator
"""
