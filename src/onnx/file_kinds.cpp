#include "onnx/file_kinds.h"

#include <algorithm>
#include <functional>
#include <string>

#include "core/text.h"

namespace ortlane {
namespace {

using namespace std::string_view_literals;

/// A kind of file, and what to do with one that is given as a model or as an input.
struct FileKind {
  std::size_t offset;
  std::string_view magic;
  std::string_view name;
  std::string_view as_model;
  std::string_view as_input;  ///< Empty if it can be one.
};

constexpr std::string_view kExport = "Export the model to ONNX";
constexpr std::string_view kNoModel = "Give the model's .onnx file";
constexpr std::string_view kSaveTensors = "Save its tensors with numpy.savez, or as .safetensors";
constexpr std::string_view kToPng = "Convert it to PNG or JPEG";
constexpr std::string_view kSaveSamples =
    "Save its samples with numpy.save, as the model takes them";
constexpr std::string_view kPickle = "a pickle, such as a PyTorch checkpoint";
constexpr std::string_view kExportTorch = "Export the model, as with torch.onnx.export";

// A safetensors file starts with a length, which may look like any other kind's first bytes.
constexpr FileKind kSafetensors{4, "\0\0\0\0{"sv, "a safetensors file, which has only weights",
                                kExport, ""};

constexpr FileKind kFileKinds[] = {
    kSafetensors,
    {0, "PK\3\4", "a zip archive or a PyTorch checkpoint",
     "Unpack it, or export it with torch.onnx.export", ""},
    {0, "\x80\2", kPickle, kExportTorch, kSaveTensors},
    {0, "\x80\3", kPickle, kExportTorch, kSaveTensors},
    {0, "\x80\4", kPickle, kExportTorch, kSaveTensors},
    {0, "\x80\5", kPickle, kExportTorch, kSaveTensors},
    {0, "GGUF", "a GGUF file", "Export the original model to ONNX", kSaveTensors},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model", kExport, kSaveTensors},
    {4, "TFL3", "a TensorFlow Lite model", "Convert it to ONNX", kSaveTensors},
    {0, "\x1f\x8b", "compressed with gzip", "Unpack it", "Unpack it"},
    {0, "\x93NUMPY", "a NumPy array", "Give it as an input", ""},
    {0, "\x89PNG", "a PNG image", "Give it as an input", ""},
    {0, "\xff\xd8\xff", "a JPEG image", "Give it as an input", ""},
    {0, "GIF8", "a GIF image", kNoModel, kToPng},
    {8, "WEBP", "a WebP image", kNoModel, kToPng},
    {0, "II*\0"sv, "a TIFF image", kNoModel, kToPng},
    {0, "MM\0*"sv, "a TIFF image", kNoModel, kToPng},
    {4, "ftyphei", "a HEIC image", kNoModel, kToPng},
    {4, "ftypavif", "an AVIF image", kNoModel, kToPng},
    {4, "ftyp", "an MP4 video or sound", kNoModel,
     "Save a frame as PNG, or samples with numpy.save"},
    {8, "WAVE", "WAV audio", kNoModel, kSaveSamples},
    {0, "fLaC", "FLAC audio", kNoModel, kSaveSamples},
    {0, "OggS", "Ogg audio", kNoModel, kSaveSamples},
    {0, "ID3", "MP3 audio", kNoModel, kSaveSamples},
    {0, "PAR1", "a Parquet table", kNoModel, kSaveTensors},
    {0, "MATLAB ", "a MATLAB file", kNoModel, kSaveTensors},
};

/// For inputs whose first bytes do not tell.
constexpr std::pair<std::string_view, std::string_view> kKindsByExtension[] = {
    {".csv", "a CSV table. Read it with numpy.loadtxt, and save it with numpy.save"},
    {".tsv", "a TSV table. Read it with numpy.loadtxt, and save it with numpy.save"},
    {".bmp", "a BMP image. Convert it to PNG or JPEG"},
    {".onnx", "an ONNX model. Name it without -i"},
};

bool is_of_kind(std::string_view start, const FileKind& kind) {
  return start.substr(std::min(kind.offset, start.size())).starts_with(kind.magic);
}

const FileKind* find_kind(std::string_view start) {
  const auto* found = std::ranges::find_if(kFileKinds, std::bind_front(is_of_kind, start));
  return found == std::end(kFileKinds) ? nullptr : found;
}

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

bool is_safetensors(std::string_view start) { return is_of_kind(start, kSafetensors); }

std::string name_impostor(std::string_view start) {
  if (start.empty()) return "empty. Download or export it again";
  if (is_lfs_pointer(start)) return "a Git LFS pointer. Fetch the model with `git lfs pull`";
  if (const FileKind* kind = find_kind(start)) return format("{}. {}", kind->name, kind->as_model);
  const std::string text = as_ascii(start);
  if (text.starts_with('<')) return "a web page. Download the model from its raw address";
  const auto is_text = [](char letter) {
    return (letter >= ' ' && letter <= '~') || letter == '\t' || letter == '\r' || letter == '\n';
  };
  if (text.empty() || !std::ranges::all_of(text, is_text)) return {};
  return "text, such as a server's error message. Read it, and download the model again";
}

std::string name_foreign_archive(std::string_view start) {
  constexpr std::size_t kNameAt = 30;  // In the header of the first entry.
  if (start.size() < kNameAt) return {};
  const std::string_view name = start.substr(kNameAt, static_cast<unsigned char>(start[26]));
  if (name.ends_with("/data.pkl")) return format("a PyTorch file. {}", kSaveTensors);
  if (name.ends_with(".xml") || name.ends_with(".rels")) {
    return "an Office file, such as a spreadsheet. Save its numbers with numpy.save";
  }
  return {};
}

std::string name_unreadable_input(std::string_view start, std::string_view extension) {
  if (const FileKind* kind = find_kind(start); kind != nullptr && !kind->as_input.empty()) {
    return format("{}. {}", kind->name, kind->as_input);
  }
  for (const auto& [known, name] : kKindsByExtension) {
    if (known == extension) return std::string(name);
  }
  return {};
}

}  // namespace ortlane
