#include "ortlane/error.h"

#include <exception>
#include <new>

#include "api/c/boundary.h"
#include "core/errors.h"
#include "core/text.h"

using namespace ortlane;

static_assert(ORTLANE_INVALID_ARGUMENT == static_cast<int>(ErrorCode::invalid_argument));
static_assert(ORTLANE_RUNTIME == static_cast<int>(ErrorCode::runtime));

struct ortlane_error {
  ErrorCode code;
  int ort_status;
  const char* message;
  std::exception_ptr owner;  ///< Of the message.
};

namespace {

/// For when there is no memory to describe a failure. It is never destroyed.
ortlane_error* no_memory() {
  static union Immortal {
    ortlane_error error{ErrorCode::out_of_memory, 0, "The host is out of memory.", nullptr};
    ~Immortal() {}
  } immortal;
  return &immortal.error;
}

}  // namespace

ortlane_error* c::current_error() noexcept {
  try {
    try {
      rethrow_as_error();
    } catch (const Error& error) {
      return new ortlane_error{error.code(), error.ort_status(), error.what(),
                               std::current_exception()};
    } catch (const std::bad_alloc&) {
      throw;
    } catch (...) {
      return new ortlane_error{ErrorCode::runtime, 0, "An unknown exception was thrown.", nullptr};
    }
  } catch (const std::bad_alloc&) {
    return no_memory();
  }
}

void c::fail_null(const char* name) {
  fail(ErrorCode::invalid_argument, "`{}` must not be NULL.", name);
}

ortlane_code ortlane_error_code(const ortlane_error* error) {
  return error != nullptr ? static_cast<ortlane_code>(error->code) : ORTLANE_OK;
}

const char* ortlane_error_message(const ortlane_error* error) {
  return error != nullptr ? error->message : "";
}

int32_t ortlane_error_ort_status(const ortlane_error* error) {
  return error != nullptr ? error->ort_status : 0;
}

void ortlane_error_free(ortlane_error* error) {
  if (error != no_memory()) delete error;
}

const char* ortlane_code_name(ortlane_code code) {
  if (code < ORTLANE_OK || code > ORTLANE_RUNTIME) return nullptr;
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are literals
  return code == ORTLANE_OK ? "ok" : to_string(static_cast<ErrorCode>(code)).data();
}
