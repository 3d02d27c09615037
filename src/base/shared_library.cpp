#include "base/shared_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include "base/error.hpp"

namespace tilewise {

std::optional<SharedLibrary> SharedLibrary::open(const std::string& name, std::string* why) {
  if (void* handle = ::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) return SharedLibrary(handle);
  const char* message = ::dlerror();
  if (why != nullptr && message != nullptr) *why = message;
  return std::nullopt;
}

std::optional<SharedLibrary> SharedLibrary::already_loaded(const std::string& name) {
  if (void* handle = ::dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD)) return SharedLibrary(handle);
  return std::nullopt;
}

void* SharedLibrary::find(const char* symbol) const { return ::dlsym(handle_, symbol); }

void* SharedLibrary::require(const char* symbol) const {
  if (void* address = find(symbol)) return address;
  fail("{} has no {}; it is too old, or not the library expected", path(), symbol);
}

std::string SharedLibrary::path() const {
  const link_map* map = nullptr;
  return ::dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

}  // namespace tilewise
