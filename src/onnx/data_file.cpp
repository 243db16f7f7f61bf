#include "onnx/data_file.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <system_error>
#include <thread>

#include "cache/cache.h"
#include "core/text.h"

namespace ortlane {
namespace {

/// A file system's clock advances in ticks, and a write in the tick of the one before it leaves the
/// file's times as they were.
void wait_for_next_tick(const platform::FileStamp& stamp) {
  using namespace std::chrono;
  const nanoseconds changed(stamp.changed_ns);
  const milliseconds tick(changed % seconds(1) == seconds(0) ? 2000 : 10);
  const auto age = system_clock::now().time_since_epoch() - changed;
  if (age >= seconds(0)) std::this_thread::sleep_for(tick - age);
}

constexpr std::uint64_t kWindowBytes = 4096;
constexpr std::uint64_t kMaxHeadBytes = 20;  // Two numbers.

namespace fs = std::filesystem;

bool is_under(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// Linux takes any bytes for a name, and Windows only text.
bool is_path(const std::string& location) try {
  return !path_from_utf8(location).empty();
} catch (const std::system_error&) {
  return false;
}

fs::path resolved(const fs::path& path) {
  std::error_code error;
  const fs::path real = platform::real_path(path, error);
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

DataFile::DataFile(const std::filesystem::path& path)
    : found_at_(std::filesystem::absolute(path)), name_(quote(path)) {
  std::error_code nameless;  // A file in memory has no real path.
  path_ = platform::real_path(path, nameless);
  auto file = platform::File::open(nameless ? path : path_);
  stamp_ = file.stamp();
  attributes_ = file.attributes();
  size_ = stamp_.size;
  wait_for_next_tick(stamp_);
  // The times miss a write that is under way, and one through a mapping whose page is dirty.
  if (file.has_writer()) checksum_ = checksum_of(file);
  if (nameless) own_file_ = std::make_shared<platform::File>(std::move(file));
}

DataFile::DataFile(platform::File file, std::string name)
    : name_(std::move(name)),
      size_(file.stamp().size),
      own_file_(std::make_shared<platform::File>(std::move(file))) {}

DataFile::DataFile(std::string_view memory)
    : name_("the model's bytes"), size_(memory.size()), memory_(memory) {}

std::shared_ptr<const DataFile> DataFile::placeholder() {
  const auto file = std::make_shared<DataFile>(std::string_view());
  file->name_ = "a weight that was left in its file";
  file->size_ = INT64_MAX;
  return file;
}

bool DataFile::is_as_found() const try {
  const auto file = platform::File::open(found_at_);
  platform::FileStamp now = file.stamp();
  // That time also moves when the file gains a link or new permissions.
  if (file.attributes() != attributes_) now.changed_ns = stamp_.changed_ns;
  return now == stamp_ && (checksum_.empty() || checksum_ == checksum_of(file));
} catch (const std::system_error&) {
  return false;
}

void DataFile::check_unchanged() const {
  if (found_at_.empty() || is_as_found()) return;
  throw WeightError(format("{} changed while it was being read. Load it again.", name_));
}

DataFile::Reader::Reader(const DataFile& source) : source_(&source), file_(source.own_file_) {
  if (source.path_.empty()) return;
  try {
    file_ = std::make_shared<platform::File>(platform::File::open(source.path_));
    if (file_->stamp().inode != source.stamp_.inode) fail("it has been replaced");
  } catch (const std::system_error& failure) {
    fail(failure.code().message());
  }
}

void DataFile::Reader::fail(const std::string& cause) const {
  source_->check_unchanged();
  throw WeightError(format("{} cannot be read: {}.", source_->name_, cause));
}

void DataFile::Reader::read(std::uint64_t offset, void* to, std::size_t bytes) const {
  if (bytes == 0) return;
  const std::uint64_t size = file_ ? source_->size_ : source_->memory_.size();
  if (offset > size || bytes > size - offset) fail("it is too short");
  try {
    if (!file_) {
      std::memcpy(to, source_->memory_.data() + offset, bytes);
    } else if (file_->read(offset, to, bytes) != bytes) {
      fail("it ended early");
    }
  } catch (const std::system_error& failure) {
    fail(failure.code().message());
  }
}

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
  if (!is_path(location) || location.find('\0') != std::string::npos)
    refuse("which is no file name.");
  // ONNX Runtime would take any file of that name from the working folder.
  if (folder_.empty()) refuse("and bytes have no folder. Set base_dir to that file's folder.");
  // The Python drop-in knows this refusal by its words.
  const std::string outside = "outside the model's folder. Put the data beside the model.";
  const fs::path relative = path_from_utf8(location);
  // On Windows also "C:data", "\data" and a server's share, which even a look would contact.
  if (relative.has_root_path()) refuse("an absolute path, " + outside);
  const auto expect_inside = [&](const fs::path& target) {
    const auto holds = [&](const fs::path& folder) { return is_under(target, folder); };
    if (std::ranges::none_of(allowed_, holds)) refuse("which leads " + outside);
  };
  try {
    // The first names the fault of a file that does not exist. Only the second resolves every link.
    expect_inside(platform::weakly_real_path(folder_ / relative));
    std::error_code error;
    const fs::path target = platform::real_path(folder_ / relative, error);
    if (error) throw std::system_error(error);
    expect_inside(target);
    return found_.emplace(location, std::make_shared<DataFile>(target)).first->second;
  } catch (const std::system_error& failure) {
    throw WeightError(format("is in {}, which cannot be read: {}. Put that file in {}.",
                             quote(location), failure.code().message(), quote(folder_)));
  }
}

void ModelFiles::check_unchanged() const {
  model_->check_unchanged();
  const std::lock_guard lock(mutex_);
  for (const auto& [location, file] : found_) file->check_unchanged();
}

}  // namespace ortlane
