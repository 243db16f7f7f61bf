#include "weights/sources.h"

#include <set>
#include <system_error>

#include "device/memory_scope.h"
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

}  // namespace

void ParsedModel::check_unchanged() const {
  for (const auto& file : files) file->check_unchanged();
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

std::unique_ptr<Session> open_session(const Provider& provider, const Blueprint& blueprint,
                                      const std::shared_ptr<Budget>& budget,
                                      std::optional<StreamHandle> stream) {
  // What the session keeps gets an arena of its own, which goes when it frees the last of that.
  const Scratch own{.budget = budget,
                    .device = std::make_shared<Arena>(budget, Space::device, Arena::Growth::tight)};
  auto session = MemoryScope(own).run([&] { return provider.open(blueprint, stream); });
  own.device->close();
  return session;
}

}  // namespace ortlane
