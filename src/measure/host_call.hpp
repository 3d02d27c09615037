#pragma once

#include <string>

#include "measure/kernel_spec.hpp"

/// Glue in C, by which a function of any signature is called with an array of addresses.
namespace tilewise {

/// `void (void** arguments)`, where each address is a vector's or a scalar's.
inline constexpr const char* host_entry = "tilewise_call";

/// The definition of `host_entry`. For C and C++ it must follow the function's own source, so that
/// the compiler converts the scalars; for Fortran it is a C file of its own. Throws InputError if
/// the function can't be called so.
std::string host_call_source(const KernelSpec& spec, const KernelProgram& function);

}  // namespace tilewise
