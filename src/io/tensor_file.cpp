#include "io/tensor_file.h"

#include <array>
#include <cerrno>
#include <fstream>
#include <iostream>
#include <memory>
#include <set>
#include <system_error>

#include "core/errors.h"
#include "io/image.h"
#include "onnx/file_kinds.h"
#include "platform/file.h"

namespace ortlane::io {
namespace {

using Parser = std::vector<NamedTensor> (*)(std::string_view bytes);

bool is_archive(std::string_view start) {
  return start.starts_with("PK\3\4") || start.starts_with("PK\5\6");
}

void refuse_foreign_archive(std::string_view start) {
  if (const auto kind = name_foreign_archive(start); !kind.empty()) refuse("It is {}.", kind);
}

bool starts_as_json(std::string_view start) {
  using namespace std::string_view_literals;
  // Skips white space, a byte-order mark and the zero bytes of UTF-16.
  const auto first = start.find_first_not_of(" \t\r\n\xef\xbb\xbf\xfe\xff\0"sv);
  return first != std::string_view::npos && (start[first] == '[' || start[first] == '{');
}

/// The content decides where it can: numpy.save and numpy.savez write to a file of any name.
Parser parser_for(std::string_view start, std::string_view extension) {
  if (start.empty()) refuse("It is empty.");
  if (start.starts_with(kNpyMagic)) {
    return [](std::string_view bytes) { return std::vector<NamedTensor>{{{}, read_npy(bytes)}}; };
  }
  if (is_archive(start)) {
    refuse_foreign_archive(start);
    return read_npz;
  }
  if (is_image(start)) {
    return [](std::string_view bytes) {
      return std::vector<NamedTensor>{{.name = {}, .tensor = read_image(bytes), .is_image = true}};
    };
  }
  if (is_lfs_pointer(start)) refuse("It is a Git LFS pointer, not the data. Run \"git lfs pull\".");
  if (extension == ".pb") {
    return [](std::string_view bytes) { return std::vector{read_tensor_proto(bytes)}; };
  }
  if (is_safetensors(start)) return read_safetensors;
  if (extension == ".json" || starts_as_json(start)) return read_json;
  if (const auto kind = name_unreadable_input(start, extension); !kind.empty()) {
    refuse("It is {}.", kind);
  }
  refuse("It is not a .npy, .npz, .safetensors, .pb, .json, PNG or JPEG file: it starts with {}.",
         quote(start.substr(0, 24)));
}

/// Throws unless `path` is a file within the size limit, or a pipe, whose size is given as 0.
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

/// `size` is 0 if it is not known.
std::vector<NamedTensor> read_stream(std::istream& file, std::uint64_t size,
                                     std::string_view extension) {
  std::string bytes;
  std::array<char, 65536> block{};
  const auto read_block = [&] {
    file.read(block.data(), block.size());
    if (!file && !file.eof()) refuse("{}.", std::generic_category().message(errno));
    bytes.append(block.data(), static_cast<std::size_t>(file.gcount()));
    check_file_size(bytes.size());
  };
  read_block();
  // Choose the parser first, so that gigabytes of an unknown format are not read in vain.
  const Parser parse = parser_for(bytes, extension);
  bytes.reserve(size);
  while (file) read_block();
  return parse(bytes);
}

std::vector<NamedTensor> read_whole(const std::filesystem::path& path) {
  if (path == kStandardInput) return read_stream(std::cin, 0, {});
  const std::uint64_t size = checked_size(path);
  std::ifstream file(path, std::ios::binary);
  return read_stream(file, size, extension_of(path));
}

/// Returns nothing unless the file is .npy or .npz.
std::optional<std::vector<OpenTensor>> read_headers(const std::filesystem::path& path) {
  const auto file = std::make_shared<platform::File>(platform::File::open(path));
  const auto size = static_cast<std::uint64_t>(file->stamp().size);
  std::string start(kFileKindBytes, '\0');
  start.resize(file->read(0, start.data(), start.size()));
  if (is_archive(start)) {
    refuse_foreign_archive(start);
    return open_npz(size, [file](std::uint64_t offset, void* to, std::size_t count) {
      std::size_t got = 0;  // No exception may pass through miniz, which reports a short read.
      ignore_errors([&] { got = file->read(offset, to, count); });
      return got;
    });
  }
  if (!start.starts_with(kNpyMagic)) return std::nullopt;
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

/// Calls a read function, and puts the file's name in front of its errors.
struct FileNameInErrors {
  std::filesystem::path path;

  template <class Read>
  auto operator()(const Read& read) const {
    try {
      return read();
    } catch (const Error& error) {
      fail(error.code(), "Cannot read {}. {}", quote(path), error.what());
    } catch (const std::system_error& error) {
      refuse("Cannot read {}. {}.", quote(path), error.code().message());
    } catch (const std::bad_alloc&) {
      fail(ErrorCode::out_of_memory, "Cannot read {}. The host has no room for it.", quote(path));
    }
  }
};

// NOLINTNEXTLINE(misc-no-recursion): only as deep as the model's declared type.
void add_parts(const std::string& name, const Value& value, std::vector<NamedTensor>& parts) {
  switch (value.kind()) {
    case Value::Kind::none: break;
    case Value::Kind::tensor: parts.push_back({name, value.tensor()}); break;
    case Value::Kind::map:
      parts.push_back({name + "/keys", value.map_keys()});
      parts.push_back({name + "/values", value.map_values()});
      break;
    case Value::Kind::sequence:
      for (std::size_t index = 0; index < value.items().size(); ++index) {
        add_parts(format("{}/{}", name, index), value.items()[index], parts);
      }
  }
}

/// A tensor or a map: the port's value, or one item of it.
Value join_item(const Port& port, const std::string& name, const FindPart& find) {
  if (port.key_dtype == DType::undefined) {
    const auto tensor = find(name, port.dtype);
    return tensor ? *tensor : Value();
  }
  const auto keys = find(name + "/keys", port.key_dtype);
  const auto values = find(name + "/values", port.dtype);
  if (keys && values) return Value::map(*keys, *values);
  if (!keys && !values) return {};
  refuse("The map {} needs {} too.", quote(name), quote(name + (keys ? "/values" : "/keys")));
}

}  // namespace

std::vector<OpenTensor> open_tensor_file(const std::filesystem::path& path, Reading reading) {
  const FileNameInErrors with_name{path};
  std::vector<OpenTensor> tensors;
  std::error_code missing;
  if (reading == Reading::on_demand && path != kStandardInput && is_regular_file(path, missing)) {
    if (auto found = with_name([&] { return read_headers(path); })) {
      for (auto& tensor : with_name([&] { return with_distinct_names(std::move(*found)); })) {
        tensors.push_back(guarded(std::move(tensor), with_name));
      }
      return tensors;
    }
  }
  for (const NamedTensor& named :
       with_name([&] { return with_distinct_names(read_whole(path)); })) {
    tensors.push_back({.name = named.name,
                       .shape = named.tensor.shape(),
                       .read_all = [tensor = named.tensor] { return tensor; },
                       .from_text = named.from_text,
                       .is_image = named.is_image});
  }
  return tensors;
}

std::string extension_of(const std::filesystem::path& path) {
  return lower_case(to_utf8(path.extension()));
}

std::vector<NamedTensor> split_into_parts(const Outputs& outputs) {
  std::vector<NamedTensor> parts;
  for (const auto& [name, value] : outputs) add_parts(name, value, parts);
  std::set<std::string_view> names;
  for (const auto& part : parts) {
    if (!names.insert(part.name).second) {
      refuse("Two results would both be saved as {}. Ask for one output at a time.",
             quote(part.name));
    }
  }
  return parts;
}

bool is_part_of(const Port& port, std::string_view name) {
  const bool has_parts = port.kind == Value::Kind::sequence || port.kind == Value::Kind::map;
  return has_parts ? name.starts_with(port.name + '/') : name == port.name;
}

Value join_parts(const Port& port, const FindPart& find) {
  if (port.kind != Value::Kind::sequence) return join_item(port, port.name, find);
  std::vector<Value> items;
  while (true) {
    Value item = join_item(port, format("{}/{}", port.name, items.size()), find);
    if (item.kind() == Value::Kind::none) break;
    items.push_back(std::move(item));
  }
  return items.empty() ? Value() : Value::sequence(std::move(items));
}

}  // namespace ortlane::io
