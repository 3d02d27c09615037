#include <fmt/format.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "bench/calibrate.hpp"
#include "cli/common_options.hpp"
#include "jit/device_state.hpp"
#include "report/table.hpp"

namespace tilewise::cli {
namespace {

struct DeviceArguments {
  std::optional<std::string> name;
  bool list = false;
  bool calibrate = false;
  std::optional<std::string> output;
  std::string format = "table";
};

report::ResultTable devices_table(std::span<const DeviceDescription> devices) {
  report::ResultTable table({{"name"},
                             {"product"},
                             {"source"},
                             {"compute_capability", {}, "sm"},
                             {"sms", {}, "SMs"},
                             {"l2_mib", 0, "L2 MiB"},
                             {"tensor_tflops", 0, "BF16 TFLOP/s"},
                             {"dram_gb_per_s", 0, "DRAM GB/s"}});
  for (const DeviceDescription& device : devices) {
    table.add_row({device.name, device.product, device.measured ? "measured" : "datasheet",
                   device.compute_capability, device.sms,
                   static_cast<double>(device.l2_bytes) / mebibyte, device.rates.tensor_tflops,
                   device.rates.dram_gb_per_s});
  }
  return table;
}

void print_details(const DeviceDescription& device) {
  const Rates& rates = device.rates;
  fmt::print(
      "\nclock {:.2f} GHz, L2 {:.0f} GB/s, latency {:.0f} ns to L2 and {:.0f} ns to DRAM, launch "
      "{:.2f} µs\n",
      rates.clock_ghz, rates.l2_gb_per_s, rates.l2_latency_ns, rates.dram_latency_ns,
      rates.launch_us);
  fmt::print("{} KiB of shared memory an SM; resident clusters of 1 to 8 blocks: {}\n",
             device.shared_bytes_per_sm / 1024, fmt::join(device.clusters[0], ", "));
}

void show_device(const DeviceArguments& arguments) {
  const report::Format format = report::parse_format(arguments.format);
  if (arguments.list) {
    if (arguments.name || arguments.calibrate || arguments.output)
      reject("--list takes only --format");
    return devices_table(known_devices()).print(format);
  }
  if (arguments.calibrate && arguments.name)
    reject("--calibrate measures the GPU at hand, so it takes no name");
  const DeviceDescription device = arguments.calibrate ? bench::calibrate()
                                   : arguments.name    ? find_device(*arguments.name)
                                                       : Device::local().state().description;
  if (format == report::Format::json) {
    fmt::print("{}", device_json(device));
  } else {
    devices_table({&device, 1}).print(format);
    if (format == report::Format::table) print_details(device);
  }
  if (!arguments.output && !arguments.calibrate) return;
  const std::string file = arguments.output.value_or("tilewise-device.json");
  write_file(file, device_json(device));
  note("wrote {}; give it to --device, or set TILEWISE_DEVICE to it", file);
}

void declare_device(Command& command) {
  DeviceArguments& arguments = command.action(show_device);
  command
      .option("DEVICE NAME|FILE", &arguments.name,
              "A known device or a JSON file (default: this GPU)")
      .offering(device_names())
      .flag("--list", &arguments.list, "List the known devices")
      .flag("--calibrate", &arguments.calibrate,
            "Measure this GPU's rates, in a few seconds, and write them");
  declare_format(command, arguments.format);
  command
      .option("--output FILE", &arguments.output,
              "Write the description (default: none, or with --calibrate tilewise-device.json)")
      .example("tilewise device --list")
      .example("tilewise device --calibrate --output mine.json");
}

const Registration device_command("device", "Show or measure a GPU's description", declare_device);

}  // namespace
}  // namespace tilewise::cli
