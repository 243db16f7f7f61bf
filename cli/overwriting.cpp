#include "overwriting.h"

#include "commands.h"
#include "core/text.h"
#include "platform/file.h"
#include "tools/load_bench.h"

namespace ortlane {

void OutputFile::refuse_to_overwrite(const std::filesystem::path& other,
                                     std::string_view role) const {
  namespace fs = std::filesystem;
  if (other.empty()) return;
  std::error_code error;
  // A trace may not exist yet.
  const bool same_name = platform::weakly_real_path(path) == platform::weakly_real_path(other);
  if (same_name || fs::equivalent(path, other, error)) {
    throw UsageError(
        format("{} {} would overwrite {}. Choose another file.", flag, quote(path), role));
  }
}

void OutputFile::refuse_to_overwrite_model(const std::filesystem::path& model,
                                           const Options& options) const {
  refuse_to_overwrite(model, "the model");
  refuse_to_overwrite(options.trace, "the trace");
  refuse_to_overwrite(options.provider_library, "the provider's library");
  for (const auto& library : options.custom_ops) refuse_to_overwrite(library, "a custom operator");
  for (const auto& file : external_data_of(model, options.base_dir)) {
    refuse_to_overwrite(file, "the model's external data");
  }
}

}  // namespace ortlane
