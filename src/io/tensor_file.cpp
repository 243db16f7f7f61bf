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
#include "io/named_tensor.h"
#include "io/npy.h"
#include "io/npy_header.h"
#include "io/npz.h"
#include "io/tensor_proto.h"
#include "onnx/file_kinds.h"
#include "platform/file.h"

namespace ortlane::io {
namespace {

using Parser = std::vector<NamedTensor> (*)(std::string_view bytes);

bool is_archive(std::string_view start) {
  return start.starts_with("PK\3\4") || start.starts_with("PK\5\6");
}

bool starts_as_json(std::string_view start) {
  using namespace std::string_view_literals;
  // Space, the bytes of a byte-order mark, and the zeros of UTF-16 and UTF-32.
  const auto first = start.find_first_not_of(" \t\r\n\xef\xbb\xbf\xfe\xff\0"sv);
  return first != std::string_view::npos && (start[first] == '[' || start[first] == '{');
}

/// The content decides where it can: numpy.save and numpy.savez write to a file of any name.
Parser parser_for(std::string_view start, std::string_view extension) {
  if (start.empty()) refuse("It is empty.");
  if (start.starts_with(kNpyMagic)) {
    return [](std::string_view bytes) { return std::vector<NamedTensor>{{{}, read_npy(bytes)}}; };
  }
  if (is_archive(start)) return read_npz;
  if (is_lfs_pointer(start)) refuse("It is a Git LFS pointer, not the data. Run \"git lfs pull\".");
  if (extension == ".pb") {
    return [](std::string_view bytes) { return std::vector{read_tensor_proto(bytes)}; };
  }
  if (extension == ".json" || starts_as_json(start)) return read_json;
  refuse("It is not a .npy, .npz, .pb or .json file: it starts with {}.",
         quote(start.substr(0, 24)));
}

/// 0 for a pipe.
std::uint64_t checked_size(const std::filesystem::path& path) {
  std::error_code error;
  const auto status = std::filesystem::status(path, error);
  if (error) refuse("{}.", error.message());
  if (is_fifo(status)) return 0;
  if (!is_regular_file(status)) {
    refuse("It is {}, not a file.", is_directory(status) ? "a folder" : "a device");
  }
  const std::uint64_t size = std::filesystem::file_size(path);
  check_file_size(size);
  return size;
}

std::vector<NamedTensor> read_whole(const std::filesystem::path& path) {
  const std::uint64_t size = checked_size(path);
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  std::array<char, 65536> block{};
  const auto read_block = [&] {
    file.read(block.data(), block.size());
    if (!file && !file.eof()) refuse("{}.", std::generic_category().message(errno));
    bytes.append(block.data(), static_cast<std::size_t>(file.gcount()));
    check_file_size(bytes.size());
  };
  read_block();
  // Before the rest is read, which for a file of another kind could be gigabytes in vain.
  const Parser parse = parser_for(bytes, extension_of(path));
  bytes.reserve(size);
  while (file) read_block();
  return parse(bytes);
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
  for (const NamedTensor& named :
       naming_it([&] { return with_distinct_names(read_whole(path)); })) {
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
