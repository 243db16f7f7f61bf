#include "onnx/file_kinds.h"

namespace ortlane {

bool is_ort_format(std::string_view start) {
  return start.size() >= 8 && start.substr(4, 4) == "ORTM";
}

std::string_view name_impostor(std::string_view start) {
  if (start.empty()) return "empty. Download or export it again";
  if (start.starts_with("version https://git-lfs")) {
    return "a Git LFS pointer. Fetch the model with `git lfs pull`";
  }
  if (start.starts_with("PK\x03\x04") || start.starts_with("\x80\x02")) {
    return "a zip archive or a PyTorch checkpoint. Unpack it, or export it with torch.onnx.export";
  }
  const auto first = start.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  if (first != std::string_view::npos && start[first] == '<') {
    return "a web page. Download the model from its raw address";
  }
  return {};
}

}  // namespace ortlane
