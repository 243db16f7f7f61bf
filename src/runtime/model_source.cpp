#include "runtime/model_source.h"

#include <system_error>

#include "core/text.h"
#include "onnx/file_kinds.h"
#include "platform/file.h"

namespace ortlane {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to_read(const fs::path& file, const std::system_error& failure) {
  fail(ErrorCode::invalid_model, "The model {} cannot be read: {}. Check the path.", quote(file),
       failure.code().message());
}

std::string read(const fs::path& file, std::size_t limit = SIZE_MAX) {
  std::error_code ignored;
  if (fs::is_directory(file, ignored)) {
    fail(ErrorCode::invalid_model, "The model {} is a folder. Give the .onnx or .ort file in it.",
         quote(file));
  }
  try {
    return platform::read_file(file, limit);
  } catch (const std::system_error& failure) {
    fail_to_read(file, failure);
  }
}

fs::path absolute_or_empty(const fs::path& path) {
  return path.empty() ? path : fs::absolute(path);
}

}  // namespace

ModelSource ModelSource::from_file(const fs::path& file, const fs::path& base_dir) try {
  read(file, kFileKindBytes);
  ModelSource source;
  source.name_ = "The model " + quote(file);
  source.file_ = fs::absolute(file);
  source.base_dir_ = absolute_or_empty(base_dir);
  source.files_ = std::make_shared<ModelFiles>(std::make_shared<const DataFile>(source.file_),
                                               source.file_, source.base_dir_);
  return source;
} catch (const std::system_error& failure) {
  fail_to_read(file, failure);
}

ModelSource ModelSource::from_bytes(std::string_view bytes, const fs::path& base_dir) {
  ModelSource source;
  source.name_ = "The model given as bytes";
  source.bytes_ = bytes;
  source.base_dir_ = absolute_or_empty(base_dir);
  source.files_ = std::make_shared<ModelFiles>(std::make_shared<const DataFile>(bytes), fs::path(),
                                               source.base_dir_);
  return source;
}

ModelSource ModelSource::rewritten(std::string bytes, const fs::path& base_dir) const {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  ModelSource source = from_bytes(*owner, base_dir);
  source.name_ = name_;
  source.owner_ = owner;
  return source;
}

std::string ModelSource::start(std::size_t bytes) const {
  return file_.empty() ? std::string(bytes_.substr(0, bytes)) : read(file_, bytes);
}

void ModelSource::explain(const Error& failure) const {
  const auto code = failure.code();
  if (failure.ort_status() == 0) throw failure;
  if (code == ErrorCode::out_of_memory || code == ErrorCode::unsupported) {
    throw Error(code, format("{} cannot be loaded: {}", name_, failure.what()),
                failure.ort_status());
  }
  if (std::string_view(failure.what()).find("!utils::HasExternalDataInMemory") !=
      std::string::npos) {
    throw Error(ErrorCode::unsupported,
                format("{} cannot be loaded: before 1.28, ONNX Runtime fails to fold nested "
                       "branches on a constant. Upgrade it, or feed that input with each call.",
                       name_),
                failure.ort_status());
  }
  const auto impostor = name_impostor(start(kFileKindBytes));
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
