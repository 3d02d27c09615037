#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "device/costs.hpp"

namespace tilewise {

/// What `tilewise device --calibrate` measures.
struct Rates {
  double clock_ghz = 0;
  /// Of a large BF16 product of random numbers, in a short burst.
  double tensor_tflops = 0;
  double dram_gb_per_s = 0;
  double l2_gb_per_s = 0;
  double dram_latency_ns = 0;
  double l2_latency_ns = 0;
  /// From one empty kernel to the next, in a graph.
  double launch_us = 0;
};

/// A GPU, as far as selection needs to know it. docs/devices.md gives the file format.
struct DeviceDescription {
  static constexpr int largest_cluster = 8;

  std::string name;
  /// What the driver calls the card.
  std::string product;
  /// Whether the rates were measured, or are estimates from a datasheet.
  bool measured = false;
  int compute_capability = 0;
  int sms = 0;
  int shared_bytes_per_sm = 0;
  std::int64_t l2_bytes = 0;
  /// How many clusters of 1 to 8 blocks fit at once, if an SM holds one block and if it holds two.
  /// A cluster can't span two GPCs, so most sizes leave SMs over.
  std::array<std::array<int, largest_cluster>, 2> clusters{};
  Rates rates;
  Costs costs;

  int resident_clusters(int size, int blocks_per_sm) const {
    return clusters[blocks_per_sm > 1 ? 1 : 0][size - 1];
  }

  /// The shared memory that each of so many resident blocks can have. CUDA keeps 1 KiB a block.
  int shared_bytes_for(int blocks_per_sm) const {
    return shared_bytes_per_sm / blocks_per_sm - 1024;
  }
  /// The reverse of that.
  int blocks_with(int shared_bytes) const { return shared_bytes_per_sm / (shared_bytes + 1024); }
};

/// The descriptions that ship with Tilewise, by name.
std::span<const DeviceDescription> known_devices();

/// One of those, or a JSON file. Throws InputError, listing the names.
DeviceDescription find_device(std::string_view name_or_file);

DeviceDescription parse_device(std::string_view json, const std::string& origin);
std::string device_json(const DeviceDescription& device);

}  // namespace tilewise
