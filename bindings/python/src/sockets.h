#pragma once

// `send` and `recv`. The extension cannot reach src/platform, which the library hides.

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#define NOGDI
#include <winsock2.h>
#else
#include <sys/socket.h>
#endif

namespace ortlane::python {

#ifdef _WIN32
using Socket = SOCKET;
#else
using Socket = int;
#endif

}  // namespace ortlane::python
