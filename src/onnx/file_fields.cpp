#include "onnx/file_fields.h"

#include <algorithm>

#include "core/text.h"

namespace ortlane {
namespace {

constexpr std::uint64_t kWindowBytes = 4096;
constexpr std::uint64_t kMaxHeadBytes = 20;  // Two numbers.

}  // namespace

std::string_view FileFields::view(Extent extent) {
  if (extent.start < window_start_ || extent.end > window_start_ + window_.size()) {
    window_start_ = extent.start;
    window_.resize(std::min(kWindowBytes, reader_.source().size() - extent.start));
    reader_.read(window_start_, window_.data(), window_.size());
  }
  return std::string_view(window_).substr(extent.start - window_start_, extent.size());
}

std::string FileFields::text(Extent extent) {
  if (extent.size() <= kWindowBytes) return std::string(view(extent));
  std::string content(extent.size(), '\0');
  reader_.read(extent.start, content.data(), content.size());
  return content;
}

std::optional<FileField> FileFields::next(Extent& message) {
  if (message.size() == 0) return std::nullopt;
  const auto start = view({message.start, std::min(message.end, message.start + kMaxHeadBytes)});
  wire::Reader reader(start);
  const wire::Field head = reader.head();
  const std::uint64_t after_head = message.start + start.size() - reader.remaining();
  const std::uint64_t length = head.type == wire::Type::bytes ? head.integer : 0;
  if (length > message.end - after_head) {
    fail(ErrorCode::invalid_model, "a field needs {} bytes where {} are left", length,
         message.end - after_head);
  }
  const FileField field{head.number,
                        head.type,
                        head.integer,
                        {message.start, after_head + length},
                        {after_head, after_head + length}};
  message.start = field.whole.end;
  return field;
}

}  // namespace ortlane
