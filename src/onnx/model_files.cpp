#include "onnx/model_files.h"

#include <algorithm>
#include <system_error>

#include "core/text.h"

namespace ortlane {
namespace {

namespace fs = std::filesystem;

bool is_under(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

fs::path resolved(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  return error ? path : real;
}

/// In the Hugging Face cache, a repository's snapshots are links into its tree of blobs.
fs::path blob_tree_of(const fs::path& folder) {
  for (fs::path at = folder; at.has_relative_path(); at = at.parent_path()) {
    const bool in_repository = at.filename() == "snapshots" || at.filename() == "blobs";
    if (in_repository && fs::exists(at.parent_path() / "snapshots"))
      return at.parent_path() / "blobs";
  }
  return {};
}

}  // namespace

ModelFiles::ModelFiles(std::shared_ptr<const DataFile> model, const fs::path& named,
                       const fs::path& base_dir)
    : model_(std::move(model)), folder_(base_dir.empty() ? named.parent_path() : base_dir) {
  if (folder_.empty()) return;
  allowed_.push_back(resolved(folder_));
  if (!named.empty()) allowed_.push_back(resolved(named).parent_path());
  for (const fs::path& folder : std::vector(allowed_)) {
    if (const fs::path blobs = blob_tree_of(folder); !blobs.empty())
      allowed_.push_back(resolved(blobs));
  }
}

std::shared_ptr<const DataFile> ModelFiles::find(const std::string& location) {
  const std::lock_guard lock(mutex_);
  if (const auto known = found_.find(location); known != found_.end()) return known->second;
  const auto refuse = [&](const std::string& why) {
    throw WeightError(format("is in {}, {}", quote(location), why));
  };
  if (location.empty() || location.find('\0') != std::string::npos)
    refuse("which is no file name.");
  // ONNX Runtime would take any file of that name from the working folder.
  if (folder_.empty()) refuse("and bytes have no folder. Set base_dir to that file's folder.");
  // The Python drop-in knows this refusal by its words.
  const std::string outside = "outside the model's folder. Put the data beside the model.";
  if (fs::path(location).is_absolute()) refuse("an absolute path, " + outside);
  const auto expect_inside = [&](const fs::path& target) {
    const auto holds = [&](const fs::path& folder) { return is_under(target, folder); };
    if (std::ranges::none_of(allowed_, holds)) refuse("which leads " + outside);
  };
  try {
    // The first names the fault of a file that does not exist. Only the second resolves every link.
    expect_inside(fs::weakly_canonical(folder_ / location));
    const fs::path target = fs::canonical(folder_ / location);
    expect_inside(target);
    return found_.emplace(location, std::make_shared<DataFile>(target)).first->second;
  } catch (const std::system_error& failure) {
    throw WeightError(format("is in {}, which cannot be read: {}. Put that file in {}.",
                             quote(location), failure.code().message(), quote(folder_.string())));
  }
}

void ModelFiles::check_unchanged() const {
  model_->check_unchanged();
  const std::lock_guard lock(mutex_);
  for (const auto& [location, file] : found_) file->check_unchanged();
}

}  // namespace ortlane
