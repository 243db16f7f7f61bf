#include "weights/sources.h"

#include <algorithm>
#include <chrono>
#include <set>
#include <system_error>

#include "core/text.h"
#include "onnx/locations.h"

namespace ortlane {

namespace {

std::shared_ptr<const DataFile> file_of(const ModelSource& source) try {
  if (source.file().empty()) return std::make_shared<const DataFile>(source.bytes());
  return std::make_shared<const DataFile>(source.file());
} catch (const std::system_error& failure) {
  // Such as /proc/self/fd/N, for a file that has no other name.
  throw Error(ErrorCode::unsupported, failure.what());
}

/// Whether the files' stamps will show any later change to their content.
bool stamps_identify(const ParsedModel& parsed) {
  using namespace std::chrono;
  const auto now = system_clock::now().time_since_epoch();
  const auto is_sure = [&](const auto& file) {
    // Some file systems count whole seconds, or two, and give a second write the first one's time.
    const nanoseconds changed(file->stamp().changed_ns);
    return changed % seconds(1) != seconds(0) || now - changed > seconds(2);
  };
  const auto in_a_file = [](const Weight& weight) { return !weight.file->path().empty(); };
  return std::ranges::all_of(parsed.files, is_sure) &&
         std::ranges::all_of(parsed.structure.weights, in_a_file);
}

}  // namespace

void ParsedModel::check_unchanged() const {
  for (const auto& file : files) file->check_unchanged();
}

std::string ParsedModel::identity() const {
  if (!stamps_identify(*this)) return {};
  std::string stamps;
  for (const auto& file : files) {
    const platform::FileStamp& stamp = file->stamp();
    stamps += format("{} {} {} {} {}\n", stamp.device, stamp.inode, stamp.size, stamp.modified_ns,
                     stamp.changed_ns);
  }
  return stamps;
}

ParsedModel parse_model(const ModelSource& source) {
  ParsedModel parsed;
  const auto model = file_of(source);
  parsed.files.push_back(model);
  Locations locations(source.file(), source.base_dir());
  std::set<const DataFile*> known;
  const FindFile find_file = [&](const std::string& location) {
    auto file = locations.find(location);
    if (known.insert(file.get()).second) parsed.files.push_back(file);
    return file;
  };
  parsed.structure = read_structure(model, 0, find_file, Subgraphs::lift_weights);
  return parsed;
}

std::string location_of(const DataFile& file) { return file.path().relative_path().string(); }

ModelSource reading_files(const ModelSource& source, const Structure& structure) {
  return source.rewritten(structure.assemble([](const Weight& weight) {
    if (weight.file->path().empty()) return inline_data(weight);
    return external_data(location_of(*weight.file), weight.offset, weight.bytes);
  }),
                          "/");
}

ModelSource without_files(const ModelSource& source, const Structure& structure) {
  // ONNX Runtime wants the file to exist, though it does not open it. If it ever does, it fails.
  return source.rewritten(structure.assemble([](const Weight& weight) {
    return external_data("null", 0, weight.bytes);
  }),
                          "/dev");
}

}  // namespace ortlane
