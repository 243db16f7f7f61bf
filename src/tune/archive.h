#pragma once

// Values as bytes, for trials' processes and for the cache. Whoever keeps them adds a version.

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "ortlane/value.h"

namespace ortlane::tune {

/// A struct takes part by specialising this with a static `of`, which ties its members.
template <class T>
struct Fields {};

template <class T>
concept HasFields = requires(T& value) { Fields<T>::of(value); };

/// Its bytes are its value, with no padding among them.
template <class T>
concept Flat =
    !HasFields<T> && (std::is_floating_point_v<T> || std::has_unique_object_representations_v<T>);

class Packer {
 public:
  template <class... T>
  void add(const T&... values) {
    (put(values), ...);
  }
  std::string take() { return std::move(bytes_); }

 private:
  template <Flat T>
  void put(const T& value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  template <HasFields T>
  void put(const T& value) {
    std::apply([this](const auto&... members) { add(members...); }, Fields<T>::of(value));
  }
  template <class T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  template <class First, class Second>
  void put(const std::pair<First, Second>& pair) {
    add(pair.first, pair.second);
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put(items.size());
    for (const T& item : items) put(item);
  }
  template <class T>
  void put(const std::map<std::string, T>& entries) {
    put(entries.size());
    for (const auto& entry : entries) put(entry);
  }
  void put(const std::string& text);
  void put(const std::filesystem::path& path) { put(path.native()); }
  void put(const Tensor& tensor);
  void put(const Value& value);

  std::string bytes_;
};

/// Throws `Error` if the bytes end early.
class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : rest_(bytes) {}

  template <class T>
  T next() {
    T value{};
    get(value);
    return value;
  }

 private:
  template <Flat T>
  void get(T& value) {
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  }
  template <HasFields T>
  void get(T& value) {
    std::apply([this](auto&... members) { (get(members), ...); }, Fields<T>::of(value));
  }
  template <class T>
  void get(std::optional<T>& value) {
    value = next<bool>() ? std::optional(next<T>()) : std::nullopt;
  }
  template <class First, class Second>
  void get(std::pair<First, Second>& pair) {
    get(pair.first);
    get(pair.second);
  }
  template <class T>
  void get(std::vector<T>& items) {
    items.clear();
    for (auto left = next<std::size_t>(); left > 0; --left) items.push_back(next<T>());
  }
  template <class T>
  void get(std::map<std::string, T>& entries) {
    const auto list = next<std::vector<std::pair<std::string, T>>>();
    entries = {list.begin(), list.end()};
  }
  void get(std::string& text) { text = take(next<std::size_t>()); }
  void get(std::filesystem::path& path) { path = next<std::string>(); }
  void get(Tensor& tensor);
  void get(Value& value);

  std::string_view take(std::size_t bytes);

  std::string_view rest_;
};

template <class... T>
std::string pack(const T&... values) {
  Packer packer;
  packer.add(values...);
  return packer.take();
}

}  // namespace ortlane::tune
