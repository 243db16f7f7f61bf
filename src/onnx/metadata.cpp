#include "onnx/metadata.h"

#include "onnx/file_fields.h"
#include "onnx/messages.h"
#include "onnx/proto.h"

namespace ortlane {

std::map<std::string, std::string> read_custom_metadata(const DataFile& model) {
  std::map<std::string, std::string> entries;
  FileFields fields(model);
  Extent message{0, model.size()};
  while (const auto field = fields.next(message)) {
    if (!field->is_bytes(proto::kModelMetadata)) continue;
    const std::string entry = fields.text(field->content);
    entries[std::string(onnx::bytes_of(entry, proto::kEntryKey))] =
        onnx::bytes_of(entry, proto::kEntryValue);
  }
  return entries;
}

}  // namespace ortlane
