#pragma once

/// Marks what a shared build exports. Everything else is hidden.
#define HEADRACE_API __attribute__((visibility("default")))
/// For the private classes inside exported ones.
#define HEADRACE_HIDDEN __attribute__((visibility("hidden")))
