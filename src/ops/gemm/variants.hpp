#pragma once

// How tables and the command line spell a problem's types, scaling and grouping with their details,
// so that each stays one cell. A `what` names the text's place.

#include <string>
#include <string_view>

#include "tilewise/problem.hpp"

namespace tilewise::gemm {

/// "int4_g128_zp": the packing, its group size unless that is fixed or whole, and zero points.
std::string weights_text(const WeightFormat& format);
/// Integers are in groups of 128 unless the text says otherwise, as with "_g0" for whole columns.
WeightFormat parse_weights(std::string_view text, std::string_view what);

/// "bf16", or with packed weights "bf16*int4_g128".
std::string dtype_text(const Problem& problem);
void read_dtype(std::string_view text, std::string_view what, Problem& problem);
bool names_packed_integers_or_fp4(std::string_view text);
/// A packing, or `problem.dtype` again. Beside 16-bit inputs, "fp8" and "e4m3" are packings.
void read_b_dtype(std::string_view text, std::string_view what, Problem& problem);

/// "row", "block", or with other blocks "block_32x32_e8m0".
std::string scaling_text(const Problem& problem);
void read_scaling(std::string_view text, std::string_view what, Problem& problem);

/// "masked", or with all details "unpadded_top8_gathered".
std::string grouping_text(const Problem& problem);
void read_grouping(std::string_view text, std::string_view what, Problem& problem);

}  // namespace tilewise::gemm
