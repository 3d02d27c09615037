#pragma once

#include "ops/gemm/cutlass/rules.hpp"
