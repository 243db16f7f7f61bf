#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "ortlane/model.h"

namespace ortlane {

/// The measurements of one load, in a fresh process.
struct LoadResult {
  double load_seconds = 0;
  double first_result_seconds = 0;  ///< From the start of the load.
  std::size_t peak_bytes = 0;       ///< What the load added to the process's peak.
  std::size_t private_bytes = 0;    ///< What it left in memory that no file backs.
  double result_norm = 0;           ///< The norm of the float outputs, to compare loaders.
  std::string route;
};

/// Starts the device and its libraries with a tiny model, then times the load of `file`: by stock
/// ONNX Runtime if `plain`, else by ortlane.
LoadResult time_load(const std::filesystem::path& file, const Options& options,
                     const Shapes& shapes, bool plain);

/// The files that hold the model. An `.ort` file is its own only one.
std::vector<std::filesystem::path> files_of(const std::filesystem::path& file,
                                            const Options& options);
void drop_from_page_cache(const std::vector<std::filesystem::path>& files);
void read_into_page_cache(const std::vector<std::filesystem::path>& files);

/// Upper bounds on a load's speed, in bytes a second, or nothing if they do not apply. `disk_speed`
/// reads the largest file past the page cache, and `upload_speed` copies pinned memory to the GPU.
std::optional<double> disk_speed(const std::vector<std::filesystem::path>& files);
std::optional<double> upload_speed(const Options& options);

/// Every file that a model names as external data, used or not. Empty for a model that cannot be
/// read, since the load will report that. `base_dir` may be empty.
std::vector<std::filesystem::path> external_data_of(const std::filesystem::path& model,
                                                    const std::filesystem::path& base_dir);

}  // namespace ortlane
