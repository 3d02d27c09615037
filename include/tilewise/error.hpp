#pragma once

#include <stdexcept>

#include "tilewise/export.h"

namespace tilewise {

/// Anything that Tilewise could not do. The message names the cause and the remedy.
class TILEWISE_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The caller's argument or file is at fault, so trying again unchanged cannot help.
class TILEWISE_API InputError : public Error {
 public:
  using Error::Error;
};

}  // namespace tilewise
