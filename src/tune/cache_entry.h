#pragma once

#include <optional>
#include <string>

#include "cache/cache.h"
#include "ortlane/report.h"
#include "runtime/session.h"

namespace ortlane::tune {

/// The cache's entry for the tuning of one model, with these options, on this kind of device and
/// these versions of the libraries. A model is known by its content, so a copy of it, or its bytes,
/// find the same entry.
class TuningCacheEntry {
 public:
  /// Reads only a sample of the model. Throws if it cannot. `source` must outlive this.
  TuningCacheEntry(const ModelSource& source, const Provider& provider, const Options& options);

  /// Empty for an entry that is missing, damaged, of another version or for other weights.
  std::optional<TuningReport> read() const;
  /// Returns whether the entry was stored.
  bool write(const TuningReport& report) const;

 private:
  const ModelSource& source_;
  Cache cache_;
  std::string key_;
};

}  // namespace ortlane::tune
