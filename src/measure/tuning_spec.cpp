#include "measure/tuning_spec.hpp"

#include "base/log.hpp"
#include "base/text.hpp"
#include "measure/command_runner.hpp"
#include "measure/command_spec.hpp"
#include "measure/kernel_runner.hpp"
#include "measure/spec_fields.hpp"
#include "measure/worker.hpp"
#include "store/encoding.hpp"

namespace tilewise {
namespace {

constexpr std::int64_t most_repeats = 100'000;

int read_repeats(const JsonView& timing, std::string_view key, int fallback, int least) {
  const std::int64_t count = timing.integer_or(key, fallback);
  if (count < least || count > most_repeats) {
    timing.at(key).expected(fmt::format("a count from {} to {}", least, most_repeats));
  }
  return static_cast<int>(count);
}

Repetition read_repetition(const JsonView& root, Repetition rule, const RunnerSettings& settings) {
  if (const auto timing = root.find("Timing")) {
    rule.warmup = read_repeats(*timing, "Warmup", rule.warmup, 0);
    rule.min_repeats = read_repeats(*timing, "MinRepeats", rule.min_repeats, 1);
    rule.max_repeats =
        read_repeats(*timing, "MaxRepeats", std::max(rule.max_repeats, rule.min_repeats), 1);
    rule.min_repeats = std::min(rule.min_repeats, rule.max_repeats);
    rule.precision = timing->real_or("Precision", rule.precision);
    rule.max_seconds = timing->real_or("MaxSeconds", rule.max_seconds);
  }
  if (settings.repeats) {
    if (*settings.repeats < 1 || *settings.repeats > most_repeats) {
      reject("the number of repeats is {}; give one from 1 to {}", *settings.repeats, most_repeats);
    }
    rule.min_repeats = rule.max_repeats = static_cast<int>(*settings.repeats);
  }
  return rule;
}

bool reads_cold(const JsonView& root) {
  const auto timing = root.find("Timing");
  const auto cache = timing ? timing->find("Cache") : std::nullopt;
  return cache && read_choice(*cache, {"hot", "cold"}) == 1;
}

template <typename T>
Value value_or_none(const std::optional<T>& value) {
  return value ? Value(*value) : Value();
}

template <typename T = std::int64_t>
std::optional<T> integer_or_none(const Value& value) {
  return value.is_integer() ? std::optional(static_cast<T>(value.as_integer())) : std::nullopt;
}

}  // namespace

TuningSpec::TuningSpec(const std::filesystem::path& path)
    : TuningSpec(read_text(path, {.limit = 4 * mebibyte}), path) {}

TuningSpec::TuningSpec(std::string text, std::filesystem::path path, Variables constants)
    : text_(std::move(text)),
      path_(std::move(path)),
      document_(text_, path_.string()),
      replaced_(std::move(constants)),
      definition_(read_t1_definition(root())),
      space_(definition_.build(this->constants())) {
  if (const auto timing = root().find("Timing")) {
    timing->allow_keys({"Warmup", "MinRepeats", "MaxRepeats", "Precision", "MaxSeconds", "Cache",
                        "Timeout", "BuildTimeout", "KeepSpills"});
  }
}

TuningSpec TuningSpec::with(const Variables& constants) const {
  if (constants.empty()) return *this;
  Variables own = this->constants();
  own.erase("ProblemSize");
  const std::vector<std::string> known = names_with({}, own);
  for (const auto& [name, value] : constants) {
    if (own.contains(name)) continue;
    reject("{} has no constant {}; add it to its Constants{}", path_.string(), in_quotes(name),
           did_you_mean(name, known));
  }
  return {text_, path_, constants};
}

Variables TuningSpec::constants() const {
  const auto section = root().find(is_command() ? "CommandSpecification" : "KernelSpecification");
  return section ? read_constants(*section, replaced_) : replaced_;
}

bool TuningSpec::is_cuda() const {
  const auto section = root().find("KernelSpecification");
  return section && lower(trim(section->text_or("Language", ""))) == "cuda";
}

KernelSpec TuningSpec::read_kernel() const {
  return read_kernel_spec(root().at("KernelSpecification"), space_, folder(), replaced_);
}

CommandSpec TuningSpec::read_command() const {
  return read_command_spec(root().at("CommandSpecification"), space_, folder(), replaced_);
}

std::unique_ptr<Runner> TuningSpec::make_runner(const RunnerSettings& settings) const {
  check(settings);
  return make_worker_runner(job(settings));
}

WorkerPool TuningSpec::make_pool(const RunnerSettings& settings, const PoolOptions& options) const {
  check(settings);
  const auto device = is_command() ? std::nullopt : root().at("KernelSpecification").find("Device");
  const bool names_device = settings.device || (device && device->find("DeviceId"));
  const auto job_on = [&](std::optional<int> gpu) {
    RunnerSettings its = settings;
    if (gpu && !names_device) its.device = *gpu;
    return job(its);
  };
  return {job_on, options};
}

void TuningSpec::check(const RunnerSettings& settings) const {
  read_runner(settings);
  if (is_command() || settings.is_checked_by_caller) return;
  if (items_of(root().at("KernelSpecification"), "ReferenceArguments").empty() &&
      !root().at("KernelSpecification").find("ReferenceKernel")) {
    warn("{} has no ReferenceKernel or ReferenceArguments, so a wrong answer can win",
         path_.string());
  }
}

WorkerJob TuningSpec::job(const RunnerSettings& settings) const {
  return {worker_kind, encode_variables({
                           {"text", text_},
                           {"path", (folder() / path_.filename()).string()},
                           {"platform", value_or_none(settings.platform)},
                           {"device", value_or_none(settings.device)},
                           {"cold_cache", value_or_none(settings.cold_cache)},
                           {"repeats", value_or_none(settings.repeats)},
                           {"energy", settings.energy},
                           {"described_gpu", settings.described_gpu},
                           {"constants", encode_variables(replaced_)},
                       })};
}

std::unique_ptr<Runner> TuningSpec::make_runner_in_worker(const std::string& options) {
  const Variables given = decode_variables(options, "a worker's options");
  const RunnerSettings settings{.platform = integer_or_none(given.at("platform")),
                                .device = integer_or_none(given.at("device")),
                                .cold_cache = integer_or_none<bool>(given.at("cold_cache")),
                                .repeats = integer_or_none(given.at("repeats")),
                                .energy = given.at("energy").truthy(),
                                .described_gpu = given.at("described_gpu").as_string()};
  return TuningSpec(given.at("text").as_string(), given.at("path").as_string(),
                    decode_variables(given.at("constants").as_string(), "a worker's constants"))
      .read_runner(settings)();
}

std::filesystem::path TuningSpec::folder() const {
  return std::filesystem::weakly_canonical(std::filesystem::absolute(path_).parent_path());
}

std::vector<std::filesystem::path> TuningSpec::files() const {
  if (is_command()) return command_sources(read_command());
  if (!root().find("KernelSpecification")) return {};
  return kernel_files(read_kernel());
}

std::function<std::unique_ptr<Runner>()> TuningSpec::read_runner(
    const RunnerSettings& settings) const {
  if (is_command() == root().find("KernelSpecification").has_value()) {
    reject("{}: expected either a KernelSpecification or a CommandSpecification", path_.string());
  }
  if (is_command()) {
    if (settings.platform || settings.device || settings.cold_cache) {
      reject("{} tunes a command, for which a device or a cache cannot be chosen", path_.string());
    }
    return [spec = read_command(), rule = read_repetition(root(), command_repetition, settings)] {
      return make_command_runner(spec, rule);
    };
  }
  KernelSpec spec = read_kernel();
  spec.platform = static_cast<int>(settings.platform.value_or(spec.platform));
  spec.device = static_cast<int>(settings.device.value_or(spec.device));
  if (settings.energy && spec.language != KernelSpec::Language::cuda) {
    reject("{}: energy and power are measured only for CUDA kernels; choose another objective",
           path_.string());
  }
  const KernelTiming timing{read_repetition(root(), {}, settings),
                            settings.cold_cache.value_or(reads_cold(root())), settings.energy};
  return [spec = std::move(spec), timing, gpu = settings.described_gpu] {
    return make_kernel_runner(spec, timing, gpu);
  };
}

}  // namespace tilewise
