// C, C++ and Fortran functions, each compiled to a shared library and called in this process.
#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "base/files.hpp"
#include "base/shared_library.hpp"
#include "base/subprocess.hpp"
#include "base/text.hpp"
#include "measure/gpu_timer.hpp"
#include "measure/host_call.hpp"
#include "measure/kernel_backend.hpp"
#include "measure/machine.hpp"
#include "measure/source_files.hpp"

namespace tilewise {
namespace {

constexpr std::size_t host_flush_bytes = 256 * mebibyte;

/// Aligned for any vector instruction.
struct alignas(64) CacheLine {
  std::array<unsigned char, 64> bytes;
};

struct HostLanguage {
  const char* variable;
  const char* compiler;
  const char* extension;
};

HostLanguage host_language(KernelSpec::Language language) {
  if (language == KernelSpec::Language::c) return {"CC", "cc", ".c"};
  if (language == KernelSpec::Language::cpp) return {"CXX", "c++", ".cpp"};
  return {"FC", "gfortran", ".F90"};
}

bool uses_openmp(const std::string& source) {
  const std::string text = lower(source);
  return std::ranges::any_of(
      std::array{"pragma omp", "<omp.h>", "!$omp", "use omp_lib"},
      [&](const char* sign) { return text.find(sign) != std::string::npos; });
}

class HostBackend final : public KernelBackend {
 public:
  explicit HostBackend(const KernelSpec& spec)
      : spec_(spec), language_(host_language(spec.language)) {
    const std::string command =
        spec.compiler.empty()
            ? environment_variable(language_.variable).value_or(language_.compiler)
            : spec.compiler;
    for (const std::string_view word : split(command, ' ')) {
      if (!word.empty()) compiler_.emplace_back(word);
    }
    if (compiler_.empty() ||
        (!find_on_path(compiler_.front()) && !exists(spec.folder / compiler_.front()))) {
      reject("there is no compiler {}; install it, or name another in {}", in_quotes(command),
             language_.variable);
    }
  }

  Device device() const override {
    Invocation question{.arguments = compiler_, .directory = spec_.folder};
    question.arguments.emplace_back("--version");
    const std::string answer = run_process(question).out;
    return {.name = cpu_name(),
            .versions = fmt::format("{}: {}", join(compiler_, " "), split(trim(answer), '\n')[0]),
            .is_cpu = true};
  }

  Build compile(const KernelProgram& program, const std::string& source,
                const LaunchShape& /*shape*/, const std::filesystem::path& scratch) override {
    const std::filesystem::path library = scratch / "kernel.so";
    Invocation call{compiler_, {{"TMPDIR", scratch}}, scratch};
    std::vector<std::string>& words = call.arguments;
    if (words.front().find('/') != std::string::npos) words.front() = spec_.folder / words.front();
    words.insert(words.end(), {"-O3", "-shared", "-fPIC", "-Wl,--no-undefined", "-o", library});
    if (uses_openmp(program.source)) words.emplace_back("-fopenmp");
    words.push_back("-I" + program.file.parent_path().string());
    for (const auto& folder : spec_.include_folders) words.push_back("-I" + folder.string());
    write_sources(program, source, scratch, words);
    words.insert(words.end(), spec_.compiler_options.begin(), spec_.compiler_options.end());
    words.emplace_back("-lm");
    const RunResult result = run_process(call);
    if (!result.succeeded()) return {Status::compile_error, result.out + result.err};
    return {.binaries = {{read_bytes(library), host_entry}}};
  }

  void allocate() override {
    for (const KernelArgument& argument : spec_.arguments) {
      buffers_.emplace_back((argument.bytes() / sizeof(CacheLine)) + 1);
    }
  }

  void load(std::span<const KernelStage> stages, std::span<const std::string> contents) override {
    calls_.clear();
    for (const KernelStage& stage : stages) {
      // The loader knows a library by its path, so each needs a new one.
      const TempDir folder;
      std::string why;
      const auto library = SharedLibrary::open(folder.write("kernel.so", stage.binary->code), &why);
      if (!library) throw LaunchFailure(Status::runtime_error, why);
      Call& call = calls_.emplace_back();
      library->bind(call.function, stage.binary->entry.c_str());
      for (const std::size_t place : stage.kernel->arguments) {
        call.arguments.push_back(buffers_[place].data());
      }
    }
    for (std::size_t i = 0; i < contents.size(); ++i) {
      std::memcpy(buffers_[i].data(), contents[i].data(), contents[i].size());
    }
  }

  void launch(int count) override {
    for (int i = 0; i < count; ++i) {
      for (Call& call : calls_) call.function(call.arguments.data());
    }
  }

  std::string download(std::size_t argument) override {
    return {reinterpret_cast<const char*>(buffers_[argument].data()),
            spec_.arguments[argument].bytes()};
  }

  std::function<double()> timer(bool cold_cache) override {
    const int count = cold_cache ? 1 : measure::burst_launches(1e3 * milliseconds_each(1));
    return [this, cold_cache, count] {
      if (cold_cache) flush_cache();
      return milliseconds_each(count);
    };
  }

 private:
  struct Call {
    void (*function)(void**) = nullptr;
    std::vector<void*> arguments;
  };

  /// Adds their names to `words`.
  void write_sources(const KernelProgram& program, const std::string& source,
                     const std::filesystem::path& scratch, std::vector<std::string>& words) const {
    const auto add = [&](const std::string& name, const std::string& text) {
      write_file(scratch / name, text, {.durable = false});
      words.push_back(name);
    };
    const std::string call = host_call_source(spec_, program);
    const std::string name = std::string("kernel") + language_.extension;
    if (spec_.language != KernelSpec::Language::fortran) return add(name, source + call);
    const bool has_fixed_form = lower(program.file.extension().string()) == ".f";
    add(has_fixed_form ? "kernel.F" : name, source);
    add("call.c", call);
  }

  double milliseconds_each(int count) {
    const Stopwatch stopwatch;
    launch(count);
    return 1e3 * stopwatch.seconds() / count;
  }

  void flush_cache() {
    flush_.resize(host_flush_bytes / sizeof(CacheLine));
    for (CacheLine& line : flush_) ++line.bytes[0];
  }

  const KernelSpec& spec_;
  HostLanguage language_;
  std::vector<std::string> compiler_;
  std::vector<std::vector<CacheLine>> buffers_;
  std::vector<CacheLine> flush_;
  std::vector<Call> calls_;
};

}  // namespace

std::unique_ptr<KernelBackend> make_host_backend(const KernelSpec& spec) {
  return std::make_unique<HostBackend>(spec);
}

}  // namespace tilewise
