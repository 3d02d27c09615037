#include "cli/common_options.hpp"

#include "device/description.hpp"
#include "report/table.hpp"

namespace tilewise::cli {

void declare_format(Command& command, std::string& format, std::string help) {
  command.section("Output").choice("--format", &format, report::format_names(), std::move(help));
}

void declare_device_name(Command& command, Option::Target name, std::string help) {
  command.option("--device NAME|FILE", name, std::move(help)).offering(device_names());
}

std::vector<std::string> device_names() {
  std::vector<std::string> names;
  for (const DeviceDescription& device : known_devices()) names.push_back(device.name);
  return names;
}

}  // namespace tilewise::cli
