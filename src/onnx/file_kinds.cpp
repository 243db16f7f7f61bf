#include "onnx/file_kinds.h"

#include <algorithm>
#include <string>

namespace ortlane {
namespace {

using namespace std::string_view_literals;

struct FileKind {
  std::size_t offset;
  std::string_view magic;
  std::string_view name;
};

constexpr std::string_view kPickle =
    "a pickle, such as a PyTorch checkpoint. Export the model, as with torch.onnx.export";

constexpr FileKind kFileKinds[] = {
    {0, "PK\3\4",
     "a zip archive or a PyTorch checkpoint. Unpack it, or export it with torch.onnx.export"},
    {0, "\x80\2", kPickle},
    {0, "\x80\3", kPickle},
    {0, "\x80\4", kPickle},
    {0, "\x80\5", kPickle},
    {4, "\0\0\0\0{\""sv, "a safetensors file, which has only weights. Export the model to ONNX"},
    {0, "GGUF", "a GGUF file. Export the original model to ONNX"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model. Export the model to ONNX"},
    {4, "TFL3", "a TensorFlow Lite model. Convert it to ONNX"},
    {0, "\x1f\x8b", "compressed with gzip. Unpack it"},
    {0, "\x93NUMPY", "a NumPy array. Give it as an input"},
};

/// What text in any of Unicode's encodings starts with, if that is ASCII.
std::string as_ascii(std::string_view start) {
  std::string text(start.substr(0, kFileKindBytes));
  text.erase(0, text.find_first_not_of(" \t\r\n\xef\xbb\xbf\xfe\xff\0"sv));
  std::erase(text, '\0');
  return text;
}

}  // namespace

bool is_ort_format(std::string_view start) {
  return start.size() >= 8 && start.substr(4, 4) == "ORTM";
}

bool is_lfs_pointer(std::string_view start) {
  return as_ascii(start).starts_with("version https://git-lfs");
}

std::string_view name_impostor(std::string_view start) {
  if (start.empty()) return "empty. Download or export it again";
  if (is_lfs_pointer(start)) return "a Git LFS pointer. Fetch the model with `git lfs pull`";
  for (const auto& [offset, magic, name] : kFileKinds) {
    if (start.substr(std::min(offset, start.size())).starts_with(magic)) return name;
  }
  const std::string text = as_ascii(start);
  if (text.starts_with('<')) return "a web page. Download the model from its raw address";
  const auto is_text = [](char letter) {
    return (letter >= ' ' && letter <= '~') || letter == '\t' || letter == '\r' || letter == '\n';
  };
  if (text.empty() || !std::ranges::all_of(text, is_text)) return {};
  return "text, such as a server's error message. Read it, and download the model again";
}

}  // namespace ortlane
