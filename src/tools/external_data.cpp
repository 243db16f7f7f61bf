#include "tools/external_data.h"

#include "core/errors.h"
#include "onnx/structure.h"

namespace ortlane {

std::vector<std::filesystem::path> external_data_of(const std::filesystem::path& model,
                                                    const std::filesystem::path& base_dir) {
  const auto folder = base_dir.empty() ? model.parent_path() : base_dir;
  std::vector<std::filesystem::path> files;
  ignore_errors([&] {
    for (const auto& location : external_locations(DataFile(model)))
      files.push_back(folder / location);
  });
  return files;
}

}  // namespace ortlane
