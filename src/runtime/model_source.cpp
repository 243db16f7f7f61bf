#include "runtime/model_source.h"

#include <chrono>
#include <system_error>

#include "core/text.h"

namespace ortlane {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kStartBytes = 64;

std::string read(const fs::path& file, std::size_t limit = SIZE_MAX) {
  std::error_code ignored;
  if (fs::is_directory(file, ignored)) {
    fail(ErrorCode::invalid_model, "The model {} is a folder. Give the .onnx or .ort file in it.",
         quote(file.string()));
  }
  try {
    return platform::read_file(file, limit);
  } catch (const std::system_error& failure) {
    fail(ErrorCode::invalid_model, "The model {} cannot be read: {}. Check the path.",
         quote(file.string()), failure.code().message());
  }
}

/// Nothing for an `.ort` file, or for damage, which ONNX Runtime goes on to report.
std::optional<Outline> try_outline(std::string_view bytes) {
  if (is_ort_format(bytes)) return std::nullopt;
  try {
    return read_outline(bytes);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

ModelSource ModelSource::from_file(const fs::path& file, const fs::path& base_dir) {
  ModelSource source;
  if (base_dir.empty()) {
    read(file, kStartBytes);
    source.file_ = fs::absolute(file);  // The working folder may change before the next session.
    source.watch(source.file_);
  } else {
    source = from_bytes(read(file), base_dir);
  }
  source.name_ = "The model " + quote(file.string());
  return source;
}

ModelSource ModelSource::from_bytes(std::string bytes, const fs::path& base_dir) {
  ModelSource source;
  source.name_ = "The model given as bytes";
  source.bytes_ = std::move(bytes);
  if (!base_dir.empty()) {
    source.base_dir_ = fs::absolute(base_dir);
  } else if (const auto outline = try_outline(source.bytes_);
             outline && !outline->external_files.empty()) {
    // ONNX Runtime would take any file of that name from the working folder.
    fail(ErrorCode::invalid_model, "{} keeps weights in {}. Set base_dir to that file's folder.",
         source.name_, quote(*outline->external_files.begin()));
  }
  return source;
}

void ModelSource::watch(const fs::path& file) {
  watched_.emplace_back(file, platform::stamp(file));
}

std::optional<Outline> ModelSource::detach() {
  if (!file_.empty()) {
    bytes_ = read(file_);
    check_unchanged();
  }
  auto outline = try_outline(bytes_);
  if (!outline) return outline;
  if (outline->external_files.empty()) {
    file_.clear();
    watched_.clear();
    return outline;
  }
  const fs::path folder = file_.empty() ? base_dir_ : file_.parent_path();
  for (const auto& name : outline->external_files) watch(folder / name);
  // From bytes, ONNX Runtime refuses external data behind a link, as in the Hugging Face cache.
  if (!file_.empty()) bytes_ = {};
  return outline;
}

void ModelSource::check_unchanged() const {
  for (const auto& [file, stamp] : watched_) {
    if (platform::stamp(file) != stamp) {
      fail(ErrorCode::unsupported, "{} has changed since the model was loaded",
           quote(file.string()));
    }
  }
}

void ModelSource::explain(const Error& failure) const {
  const auto code = failure.code();
  if (failure.ort_status() == 0) throw failure;
  if (code == ErrorCode::out_of_memory || code == ErrorCode::unsupported) {
    throw Error(code, format("{} cannot be loaded: {}", name_, failure.what()),
                failure.ort_status());
  }
  const std::string start =
      file_.empty() ? bytes_.substr(0, kStartBytes) : read(file_, kStartBytes);
  const auto impostor = name_impostor(start);
  const bool damaged =
      std::string_view(failure.what()).find("rotobuf parsing") != std::string::npos;
  std::string message = format("{} cannot be loaded: {}", name_, failure.what());
  if (!impostor.empty()) {
    message = format("{} is not ONNX: it is {}.", name_, impostor);
  } else if (damaged) {
    message = format("{} is damaged, cut short or not ONNX. Download or export it again.", name_);
  }
  throw Error(ErrorCode::invalid_model, message, failure.ort_status());
}

}  // namespace ortlane
