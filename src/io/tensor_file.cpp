#include "io/tensor_file.h"

#include <array>
#include <cerrno>
#include <fstream>
#include <memory>
#include <optional>
#include <set>
#include <system_error>

#include "core/errors.h"
#include "io/checks.h"
#include "io/json.h"
#include "io/npy.h"
#include "io/npy_header.h"
#include "io/npz.h"
#include "io/tensor_proto.h"
#include "platform/file.h"

namespace ortlane::io {
namespace {

std::string read_bytes(const std::filesystem::path& path) {
  std::error_code error;
  const auto status = std::filesystem::status(path, error);
  if (error) refuse("{}.", error.message());
  std::string bytes;
  if (is_regular_file(status)) {
    const std::uint64_t size = std::filesystem::file_size(path);
    check_file_size(size);
    bytes.reserve(size);
  } else if (!is_fifo(status)) {
    refuse("It is {}, not a file.", is_directory(status) ? "a folder" : "a device");
  }
  std::ifstream file(path, std::ios::binary);
  std::array<char, 65536> block{};
  while (file) {
    file.read(block.data(), block.size());
    bytes.append(block.data(), static_cast<std::size_t>(file.gcount()));
    check_file_size(bytes.size());
  }
  if (!file.eof()) refuse("{}.", std::generic_category().message(errno));
  return bytes;
}

bool is_archive(std::string_view start) {
  return start.starts_with("PK\3\4") || start.starts_with("PK\5\6");
}

/// The content decides where it can: numpy.save and numpy.savez write to a file of any name.
std::vector<NamedTensor> parse(std::string_view bytes, std::string_view extension) {
  if (bytes.empty()) refuse("It is empty.");
  if (bytes.starts_with(kNpyMagic)) return {{{}, read_npy(bytes)}};
  if (is_archive(bytes)) return read_npz(bytes);
  if (bytes.starts_with("version https://git-lfs")) {
    refuse("It is a Git LFS pointer, not the data. Run \"git lfs pull\".");
  }
  if (extension == ".pb") return {read_tensor_proto(bytes)};
  if (extension == ".json" || bytes.starts_with('[') || bytes.starts_with('{')) {
    return read_json(bytes);
  }
  refuse("It is not a .npy, .npz, .pb or .json file: it starts with {}.",
         quote(bytes.substr(0, 24)));
}

/// Nothing for a file of another format.
std::optional<std::vector<OpenTensor>> read_headers(const std::filesystem::path& path) {
  const auto file = std::make_shared<platform::File>(platform::File::open(path));
  const auto size = static_cast<std::uint64_t>(file->stamp().size);
  std::string start(kNpyMagic.size(), '\0');
  file->read(0, start.data(), start.size());
  if (is_archive(start)) {
    return open_npz(size, [file](std::uint64_t offset, void* to, std::size_t count) {
      std::size_t got = 0;  // No exception may pass through miniz, which reports a short read.
      ignore_errors([&] { got = file->read(offset, to, count); });
      return got;
    });
  }
  if (start != kNpyMagic) return std::nullopt;
  const auto read = [file, offset = std::make_shared<std::uint64_t>()](void* to,
                                                                       std::size_t count) {
    if (file->read(*offset, to, count) != count) refuse("It has shrunk since it was opened.");
    *offset += count;
  };
  return std::vector{open_npy(size, read)};
}

template <class Named>
std::vector<Named> with_distinct_names(std::vector<Named> tensors) {
  std::set<std::string_view> names;
  for (const auto& named : tensors) {
    if (!names.insert(named.name).second) refuse("It has {} twice.", quote(named.name));
  }
  return tensors;
}

/// Makes reads, and puts the file's name in front of their failures.
struct NamingFile {
  std::filesystem::path path;

  template <class Read>
  auto operator()(const Read& read) const {
    try {
      return read();
    } catch (const Error& error) {
      fail(error.code(), "Cannot read {}. {}", quote(path.string()), error.what());
    } catch (const std::system_error& error) {
      refuse("Cannot read {}. {}.", quote(path.string()), error.code().message());
    } catch (const std::bad_alloc&) {
      fail(ErrorCode::out_of_memory, "Cannot read {}. The host has no room for it.",
           quote(path.string()));
    }
  }
};

}  // namespace

std::vector<NamedTensor> read_tensor_file(const std::filesystem::path& path) {
  return NamingFile{path}(
      [&] { return with_distinct_names(parse(read_bytes(path), extension_of(path))); });
}

std::vector<OpenTensor> open_tensor_file(const std::filesystem::path& path, Reading reading) {
  const NamingFile naming_it{path};
  std::vector<OpenTensor> tensors;
  std::error_code missing;
  if (reading == Reading::on_demand && is_regular_file(path, missing)) {
    if (auto found = naming_it([&] { return read_headers(path); })) {
      for (auto& tensor : naming_it([&] { return with_distinct_names(std::move(*found)); })) {
        tensors.push_back(guarded(std::move(tensor), naming_it));
      }
      return tensors;
    }
  }
  for (const NamedTensor& named : read_tensor_file(path)) {
    tensors.push_back({.name = named.name,
                       .shape = named.tensor.shape(),
                       .read_all = [tensor = named.tensor] { return tensor; },
                       .from_text = named.from_text});
  }
  return tensors;
}

std::string extension_of(const std::filesystem::path& path) {
  std::string extension = path.extension().string();
  for (char& letter : extension) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return extension;
}

}  // namespace ortlane::io
