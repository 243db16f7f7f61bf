#pragma once

// Entries that hold several files, for libraries that keep a cache in a folder of their own.

#include <map>
#include <string>

#include "cache/cache.h"

namespace ortlane {

/// Contents by name. No name has a folder in it.
using FileSet = std::map<std::string, std::string>;

/// Empty for a miss.
FileSet find_files(const Cache& cache, const std::string& key);
/// Returns whether they were stored.
bool store_files(const Cache& cache, const std::string& key, const FileSet& files);

}  // namespace ortlane
