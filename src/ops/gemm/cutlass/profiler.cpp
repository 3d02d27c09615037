#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "ops/gemm/cutlass/formats.hpp"
#include "ops/gemm/cutlass/model.hpp"
#include "ops/gemm/names.hpp"

namespace tilewise::gemm::cutlass {
namespace {

/// The rows of cutlass_profiler's CSV. What its columns leave out is in the operation's name.
class ProfilerReader {
 public:
  explicit ProfilerReader(const Table& table) : table_(table) {}

  ops::Profiled read(std::size_t row) {
    row_ = row;
    if (const char* reason = fault()) return {reason};
    const Problem given = problem();
    std::optional<Task> task;
    try {
      task = task_of(Workload::packed(swaps() ? transposed(given) : given));
    } catch (const InputError& error) {
      return {error.what()};
    }
    return {"", task, kernel(), 1e3 * table_.real(row_, at("Runtime"))};
  }

 private:
  struct Matrix {
    std::optional<DType> type;
    Layout layout = Layout::row;
  };

  /// Each row asks for dozens of columns, so they are found only once.
  std::optional<std::size_t> find(std::string_view name) const {
    const auto [entry, is_new] = columns_.try_emplace(name);
    if (is_new) entry->second = table_.find(name);
    return entry->second;
  }
  std::size_t at(std::string_view name) const {
    return find(name) ? *find(name) : table_.column(name);
  }

  /// Why it is no timing of a kernel that Tilewise knows, or null.
  const char* fault() const {
    if (word("Provider") != "cutlass") return "its provider isn't CUTLASS";
    const std::string disposition = word("Disposition");
    if (word("Status") != "success" || (disposition != "passed" && disposition != "not_verified")) {
      return "it failed, or didn't run";
    }
    if (word("OperationKind") != "gemm" || !is_named("sm90") || !is_named("warpspecialized") ||
        is_named("cpasync")) {
      return "it is no SM90 GEMM with TMA and specialised warps";
    }
    const Matrix a = matrix("A");
    if (!a.type || a.type != matrix("B").type || !matrix("D").type) {
      return "its types aren't among Tilewise's";
    }
    const std::optional<std::size_t> beta = find("beta");
    if (beta && table_.real(row_, *beta) != 0) return "it reads C";
    if (is_named("stream_k") && count_or_one("split_k_slices") == 1) {
      return "whether it used stream-K was left to CUTLASS";
    }
    return table_.is_missing(row_, at("Runtime")) ? "it has no time" : nullptr;
  }

  /// A column-major D is the transpose of a row-major one: the same kernel, with operands swapped.
  bool swaps() const { return matrix("D").layout == Layout::col; }

  Problem problem() const {
    const Matrix a = matrix("A");
    return {.m = count("m"),
            .n = count("n"),
            .k = count("k"),
            .dtype = a.type == DType::f32 ? DType::tf32 : *a.type,
            .a_layout = a.layout,
            .b_layout = matrix("B").layout,
            .out_dtype = matrix("D").type,
            .fast_accumulation = is_named("fastaccum"),
            .batch = count_or_one("batch_count")};
  }

  Kernel kernel() const {
    Config config{.swap_ab = swaps(),
                  .tile_m = count("cta_m"),
                  .tile_n = count("cta_n"),
                  .tile_k = count("cta_k"),
                  .stages = count("stages"),
                  .cluster_m = count("cluster_m"),
                  .cluster_n = count("cluster_n"),
                  .store = is_named("epi_tma") ? StoreMethod::tma : StoreMethod::direct};
    if (is_named("pingpong")) config.schedule = Schedule::pingpong;
    if (is_named("cooperative")) config.schedule = Schedule::cooperative;
    config.persistent = config.schedule != Schedule::warp_specialized;
    if (config.persistent) {
      config.raster = raster(config);
      config.swizzle = count_or_one("swizzle_size");
    }
    const bool stream_k = is_named("stream_k");
    if (stream_k) config.split_k = count("split_k_slices");
    return kernel_of({config, stream_k});
  }

  std::string word(std::string_view name) const { return lower(table_.text(row_, at(name))); }

  bool is_named(std::string_view part) const {
    return word("Operation").find(part) != std::string::npos;
  }

  int count(std::string_view name) const {
    const std::size_t column = at(name);
    const std::int64_t value = table_.integer(row_, column);
    if (value < 1 || value > max_extent) table_.expected(row_, column, "1 to 2147483647");
    return static_cast<int>(value);
  }

  int count_or_one(std::string_view name) const { return find(name) ? count(name) : 1; }

  Matrix matrix(std::string_view name) const {
    const std::string text = word(name);
    const std::vector<std::string_view> parts = split(text, ':');
    if (parts.size() != 2) table_.expected(row_, at(name), "such as 'bf16:row'");
    Matrix found{.layout = parse_name<Layout>(parts[1], table_.place(row_, at(name)))};
    const std::string_view spelling = parts[0].starts_with("fe") ? parts[0].substr(1) : parts[0];
    for (const DType type :
         {DType::bf16, DType::f16, DType::e4m3, DType::e5m2, DType::tf32, DType::f32}) {
      if (spelling == name_of(type)) found.type = type;
    }
    return found;
  }

  Raster raster(const Config& config) const {
    const std::string order = find("raster_order") ? word("raster_order") : "heuristic";
    if (order == "along_m" || order == "m") return Raster::m;
    if (order == "along_n" || order == "n") return Raster::n;
    // CUTLASS's heuristic runs along the axis with fewer tiles.
    const auto tiles = [](std::int64_t extent, int tile, int cluster) {
      return round_up(ceil_div(extent, tile), cluster);
    };
    const std::int64_t rows = tiles(count("m"), config.tile_m, config.cluster_m);
    return tiles(count("n"), config.tile_n, config.cluster_n) > rows ? Raster::m : Raster::n;
  }

  const Table& table_;
  mutable std::map<std::string_view, std::optional<std::size_t>> columns_;
  std::size_t row_ = 0;
};

}  // namespace

std::vector<ops::Profiled> read_profiler_table(const Table& table) {
  // One of these may be missing, which is then reported as the profiler's.
  constexpr std::string_view signs[] = {"Operation", "Disposition", "Runtime"};
  if (std::ranges::count_if(signs, [&](auto name) { return table.find(name).has_value(); }) < 2)
    return {};
  ProfilerReader reader(table);
  std::vector<ops::Profiled> rows;
  while (rows.size() < table.rows()) rows.push_back(reader.read(rows.size()));
  return rows;
}

}  // namespace tilewise::gemm::cutlass
