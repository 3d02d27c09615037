// Every function of the driver and of cuBLASLt that stub.cpp leaves out does nothing, and succeeds.

#include "cuda/cublaslt_api.hpp"

#define TILEWISE_IDLE(name, symbol, parameters) \
  extern "C" [[gnu::weak]] int symbol() { return 0; }
// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names
TILEWISE_DRIVER_FUNCTIONS(TILEWISE_IDLE)
TILEWISE_CUBLASLT_FUNCTIONS(TILEWISE_IDLE)
// NOLINTEND(readability-identifier-naming)
