#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ortlane/dtype.h"
#include "ortlane/port.h"
#include "ortlane/postprocess.h"
#include "ortlane/preprocess.h"

namespace ortlane {

/// A port of the model, and the settings of the preprocessor or postprocessor that it is given.
/// Each method that reads a setting refuses a value of another kind.
class ProcessorSpec {
 public:
  using Words = std::initializer_list<std::string_view>;

  ProcessorSpec(const Preprocessor& preprocessor, Port input);
  ProcessorSpec(const Postprocessor& postprocessor, Port output);

  const Port& target() const { return target_; }
  /// The target's, or `rank` open ones if it declares none.
  std::vector<Dimension> dimensions(std::size_t rank) const;

  /// Throws `invalid_argument`, naming the processor and the port.
  [[noreturn]] void refuse(const std::string& reason) const;
  /// Refuses any other setting.
  void allow_settings(Words names) const;

  bool has(const std::string& name) const;
  std::vector<double> numbers(const std::string& name, std::vector<double> otherwise) const;
  double number(const std::string& name, double otherwise, double least, double most) const;
  int whole_number(const std::string& name, int otherwise, int least, int most) const;
  bool flag(const std::string& name) const;
  /// `words` are in the order of the enumeration, and the first is the default.
  template <class Enum>
  Enum choice(const std::string& name, Words words) const {
    return static_cast<Enum>(index_of_choice(name, words));
  }

  /// Returns `make.operator()<T>(type_name)` for the target's type, which must be a float.
  template <class Make>
  auto for_target_type(const Make& make) const {
    switch (target_.kind == Value::Kind::tensor ? target_.dtype : DType::undefined) {
      case DType::float32: return make.template operator()<float>("float");
      case DType::float16: return make.template operator()<Float16>("Float16");
      case DType::bfloat16: return make.template operator()<BFloat16>("BFloat16");
      default: refuse("it is only for tensors of float32, float16 or bfloat16");
    }
  }

 private:
  std::size_t index_of_choice(const std::string& name, Words words) const;

  std::string subject_;  ///< How a refusal starts.
  std::map<std::string, std::vector<double>> settings_;
  std::map<std::string, std::string> choices_;
  Port target_;
};

}  // namespace ortlane
