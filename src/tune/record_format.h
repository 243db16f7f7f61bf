#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ortlane/report.h"
#include "platform/files.h"

namespace ortlane::tune {

/// A file's stamp, which spares hashing it while that is unchanged, and its hash.
using Fingerprint = std::pair<platform::FileStamp, std::string>;

/// What the cache keeps of one tuning.
struct RecordContent {
  std::vector<Fingerprint> fingerprints;  ///< One for each of the model's files.
  TuningReport report;
};

std::string encode_record(const RecordContent& content);
/// Empty for a record of another version. Throws `Error` for one that is cut short.
std::optional<RecordContent> decode_record(std::string_view bytes);

}  // namespace ortlane::tune
