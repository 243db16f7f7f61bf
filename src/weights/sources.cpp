#include "weights/sources.h"

#include <set>

namespace ortlane {

ParsedModel parse_model(const ModelSource& source, Subgraphs subgraphs) {
  ParsedModel parsed;
  ModelFiles& files = source.files();
  parsed.files.push_back(files.model());
  std::set<const DataFile*> known;
  const FindFile find_file = [&](const std::string& location) {
    auto file = files.find(location);
    if (known.insert(file.get()).second) parsed.files.push_back(file);
    return file;
  };
  parsed.structure = read_structure(files.model(), 0, find_file, subgraphs);
  return parsed;
}

ModelSource reading_files(const ModelSource& source, const Structure& structure) {
  // ONNX Runtime refuses absolute locations and links, and `ModelFiles` has done the checking.
  return source.rewritten(structure.assemble([](const Weight& weight) {
    return external_data(weight.file->path().relative_path().string(), weight.offset, weight.bytes);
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
