#include "bench/support_kernels.hpp"

#include "base/embedded.hpp"
#include "cuda/compile_cache.hpp"
#include "cuda/context.hpp"
#include "ops/gemm/sm90/source.hpp"

namespace tilewise {
std::span<const EmbeddedFile> bench_kernel_files();
}  // namespace tilewise

namespace tilewise::bench {

cuda::CompileRequest support_request(const std::string& name, const std::string& architecture) {
  cuda::CompileRequest request{.name = name + ".cu",
                               .source = "#include \"bench/" + name + ".cuh\"\n",
                               .headers = gemm::native::kernel_headers(),
                               .flags = {"-std=c++20", "-default-device"},
                               .architecture = architecture};
  for (const EmbeddedFile& file : bench_kernel_files()) {
    request.headers.push_back({std::string(file.name), std::string(file.content)});
  }
  return request;
}

std::string support_cubin(const std::string& name) {
  const std::string architecture = cuda::device_architecture(cuda::current_device());
  return cuda::compile_cache().get(support_request(name, architecture)).cubin;
}

}  // namespace tilewise::bench
