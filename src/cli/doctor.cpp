#include <fmt/format.h>
#include <unistd.h>

#include <bit>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "cli/common_options.hpp"
#include "cuda/buffer.hpp"
#include "cuda/compile_cache.hpp"
#include "cuda/cublaslt.hpp"
#include "cuda/toolkit.hpp"
#include "jit/embedded.hpp"
#include "measure/worker.hpp"
#include "report/table.hpp"
#include "tilewise/matmul.hpp"

namespace tilewise::cli {
namespace {

struct DoctorArguments {
  int gpu = 0;
  std::string format = "table";
};

/// The states are "ok", "note", "warning" and "fault". Only a fault stops GEMMs from running.
struct Finding {
  std::string state;
  std::string detail;
};

Finding examine_driver() {
  cuda::driver();
  const int version = cuda::driver_version().value_or(0);
  const std::string found = fmt::format("for CUDA {}.{}", version / 1000, version % 1000 / 10);
  if (version >= 12030) return {"ok", found};
  return {"warning",
          found + "; update it to 12.3 or later, so that kernels overlap their launches"};
}

Finding examine_gpu(int gpu) {
  const int capability = cuda::compute_capability(gpu);
  const std::string found = fmt::format("{} (sm_{}), number {} of {}", cuda::device_name(gpu),
                                        capability, gpu, cuda::device_count());
  if (capability == 90) return {"ok", found};
  return {"warning", found + "; the fast kernels need a Hopper, so cuBLASLt will run most GEMMs"};
}

Finding examine_nvrtc() {
  const cuda::CompilerVersion version = cuda::nvrtc_version();
  const std::string found = fmt::format("{}, at {}", version.text(), cuda::nvrtc_path().string());
  if (cuda::driver_supports(version.major)) return {"ok", found};
  return {"warning",
          found + ", is too new for the driver; run 'pip install nvidia-cuda-nvrtc-cu12'"};
}

Finding examine_built_in_kernels() {
  const std::size_t count = jit::embedded_kernels().size();
  if (count > 0) return {"ok", std::to_string(count)};
  return {"warning", "none, so first calls compile; build with NVRTC and TILEWISE_EMBED_KERNELS"};
}

Finding examine_cache() {
  const std::filesystem::path folder = cuda::default_cache_folder();
  try {
    if (folder.empty()) fail("there is no home folder");
    const auto trial = folder / fmt::format("doctor-{}", ::getpid());
    write_file(trial, "", {.durable = false});
    std::filesystem::remove(trial);
  } catch (const Error& error) {
    fail("{}; set TILEWISE_CACHE_DIR to a writable folder", error.what());
  }
  return {"ok", folder.string()};
}

/// Small integers, whose sums BF16 holds exactly.
Finding examine_gemm(int gpu) {
  constexpr int size = 128;
  const auto value = [](int row, int column) { return (row * row + row * column / 5) % 3 - 1; };
  const auto bf16 = [](int integer) {
    return static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(static_cast<float>(integer)) >>
                                      16);
  };
  std::vector<std::uint16_t> a, b, expected;
  for (int i = 0; i < size; ++i) {
    for (int j = 0; j < size; ++j) {
      int sum = 0;
      for (int k = 0; k < size; ++k) sum += value(i, k) * value(size + j, k);
      a.push_back(bf16(value(i, j)));
      b.push_back(bf16(value(size + i, j)));
      expected.push_back(bf16(sum));
    }
  }

  cuda::use_device(gpu);
  const auto on_gpu_a = cuda::DeviceBuffer::copy_of(a);
  const auto on_gpu_b = cuda::DeviceBuffer::copy_of(b);
  const cuda::DeviceBuffer d(expected.size() * sizeof(std::uint16_t));
  const Plan plan({.m = size, .n = size, .k = size});
  plan.run({.a = on_gpu_a.data(), .b = on_gpu_b.data(), .d = d.data()});
  if (d.to_vector<std::uint16_t>() != expected) {
    fail("the result is wrong; report this, with the other lines and what TILEWISE_DEBUG=1 logs");
  }
  return {"ok", fmt::format("{0}x{0}x{0} in BF16 is exact, on {1}", size,
                            plan.config() ? "Tilewise's kernel" : "cuBLASLt")};
}

class Examination {
 public:
  /// Returns whether it found no fault. If `examine` throws, the state is `if_failed`.
  bool add(const char* check, const char* if_failed, const std::function<Finding()>& examine) {
    Finding finding;
    try {
      finding = examine();
    } catch (const Error& error) {
      finding = {if_failed, error.what()};
    }
    table_.add_row({check, finding.state, finding.detail});
    if (finding.state == "fault") fault_ = fmt::format("{}: {}", check, finding.detail);
    return finding.state != "fault";
  }

  void add_python() {
    const Invocation python = python_invocation("tilewise._plugins");
    std::string lines;
    add("Python package", "note", [&]() -> Finding {
      const RunResult result = run_process(python, {.timeout_seconds = 60});
      if (!result.succeeded()) {
        fail("{} can't import it; install it there with pip, or set TILEWISE_PYTHON",
             python.arguments.front());
      }
      lines = result.out;
      return {"ok", "in " + python.arguments.front()};
    });
    for (const std::string_view line : split(lines, '\n')) {
      const auto cells = split(line, '\t');
      if (cells.size() == 3) table_.add_row({cells[0], cells[1], cells[2]});
    }
  }

  void conclude(report::Format format) const {
    table_.print(format);
    if (!fault_.empty()) fail("{}", fault_);
  }

 private:
  report::ResultTable table_{{{"check"}, {"state"}, {"detail"}}};
  std::string fault_;
};

void run_doctor(const DoctorArguments& arguments) {
  const int gpu = arguments.gpu;
  if (cuda::has_gpu() && gpu >= cuda::device_count()) {
    reject("--gpu is {}, but the GPUs are numbered 0 to {}", gpu, cuda::device_count() - 1);
  }
  Examination examination;
  const bool has_gpu = examination.add("driver", "fault", examine_driver) &&
                       examination.add("GPU", "fault", [=] { return examine_gpu(gpu); });
  examination.add("NVRTC", "warning", examine_nvrtc);
  examination.add("cuBLASLt", "note", [] { return Finding{"ok", cuda::lt::version()}; });
  examination.add("built-in kernels", "warning", examine_built_in_kernels);
  examination.add("cache", "warning", examine_cache);
  if (has_gpu) examination.add("GEMM", "fault", [=] { return examine_gemm(gpu); });
  examination.add_python();
  examination.conclude(report::parse_format(arguments.format));
}

void declare_doctor(Command& command) {
  DoctorArguments& arguments = command.action(run_doctor);
  command.option("--gpu N", &arguments.gpu, "Which of this machine's GPUs to try").within(0);
  declare_format(command, arguments.format);
  command.example("tilewise doctor --gpu 0");
}

const Registration doctor_command("doctor", "Check this installation, and say what it lacks",
                                  declare_doctor);

}  // namespace
}  // namespace tilewise::cli
