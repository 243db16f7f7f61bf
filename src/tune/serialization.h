#pragma once

// The messages between tuning and ortlane-worker, and tuning's entry in the cache, as CBOR.

#include "ortlane/report.h"
#include "tune/trial.h"

namespace ortlane::tune {

struct WorkerRequest {
  std::string library_version;
  std::vector<std::filesystem::path> package_folders;
  Trial trial;
};

struct FileFingerprint {
  std::string stamp;  ///< While the file's stamp is unchanged, its hash need not be computed.
  std::string hash;
};

/// What the cache keeps of one tuning.
struct StoredTuning {
  std::vector<FileFingerprint> files;  ///< The model's own, then those of its external data.
  TuningReport report;
};

/// `T` is `WorkerRequest`, `TrialOutcome`, `StoredTuning` or `Options`.
template <class T>
std::string to_cbor(const T& value);
/// Throws `Error` for bytes that are damaged, cut short or of another version of the format.
template <class T>
T from_cbor(std::string_view bytes);

}  // namespace ortlane::tune
