#include "weights/peaks.h"

#include <charconv>

#include "cache/file_set.h"
#include "core/text.h"

namespace ortlane {

Rewritten rewrite_with_cached_peaks(ParsedModel& parsed, const Options& options) {
  const std::string stamps = parsed.identity();
  if (stamps.empty()) return rewrite_model(parsed.structure, options);
  const Cache cache(options);
  const std::string key = cache_key({{"peaks of weights 1", stamps}});
  std::optional<FileSet> peaks;
  bool learnt = false;
  const auto peak_of = [&](const Weight& weight) {
    if (!peaks) peaks = find_files(cache, key);
    const platform::FileStamp& file = weight.file->stamp();
    std::string& text =
        (*peaks)[format("{} {} {} {}", file.device, file.inode, weight.offset, weight.bytes)];
    float peak = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), peak).ec != std::errc{}) {
      peak = rewrite::read_peak(weight);
      text = format("{}", peak);
      learnt = true;
    }
    return peak;
  };
  Rewritten rewritten = rewrite_model(parsed.structure, options, peak_of);
  if (learnt) {
    parsed.check_unchanged();
    store_files(cache, key, *peaks);
  }
  return rewritten;
}

}  // namespace ortlane
