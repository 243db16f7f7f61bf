#include "tune/record_format.h"

#include "tune/fields.h"

namespace ortlane::tune {
namespace {

constexpr std::uint32_t kRecordVersion = 1;

}  // namespace

std::string encode_record(const RecordContent& content) {
  return pack(kRecordVersion, content.fingerprints, content.report);
}

std::optional<RecordContent> decode_record(std::string_view bytes) {
  Unpacker fields(bytes);
  if (fields.next<std::uint32_t>() != kRecordVersion) return std::nullopt;
  return RecordContent{fields.next<std::vector<Fingerprint>>(), fields.next<TuningReport>()};
}

}  // namespace ortlane::tune
