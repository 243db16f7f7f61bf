#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "ortlane/model.h"

namespace ortlane {

/// One load, in a process that has loaded nothing else of size.
struct LoadTrial {
  double load_seconds = 0;
  double first_result_seconds = 0;  ///< From the start of the load.
  std::size_t peak_bytes = 0;       ///< What the load added to the process's peak.
  std::size_t private_bytes = 0;    ///< What it left in memory that no file backs.
  double result_norm = 0;           ///< Of the float outputs, to compare the two loaders.
  std::string route;
};

/// Starts the device and its libraries with a tiny model, then times the load of `file`: by stock
/// ONNX Runtime if `plain`, else by ortlane.
LoadTrial try_load(const std::filesystem::path& file, const Options& options, const Shapes& shapes,
                   bool plain);

/// The files that hold the model. An `.ort` file is its own only one.
std::vector<std::filesystem::path> files_of(const std::filesystem::path& file,
                                            const Options& options);
void drop_from_page_cache(const std::vector<std::filesystem::path>& files);
void read_into_page_cache(const std::vector<std::filesystem::path>& files);

/// The ceilings that a load is held against, in bytes a second. The first reads the start of the
/// largest file past the page cache; the second uploads pinned memory. Empty where there is none.
std::optional<double> disk_speed(const std::vector<std::filesystem::path>& files);
std::optional<double> upload_speed(const Options& options);

}  // namespace ortlane
