#pragma once

/// Marks what the shared library exports. Everything else in it is hidden.
#if !defined(_WIN32)
#define ORTLANE_API __attribute__((visibility("default")))
#elif defined(ORTLANE_BUILDING)
#define ORTLANE_API __declspec(dllexport)
#else
#define ORTLANE_API  // The import library is enough, since no data is exported.
#endif
