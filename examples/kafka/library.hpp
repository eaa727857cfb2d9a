#pragma once

// The program is built from the parts of headrace::kafka, and uses their names as its own.

#include <headrace/kafka/client.hpp>
#include <headrace/kafka/fault.hpp>
#include <headrace/kafka/settings.hpp>
#include <headrace/log_text.hpp>

namespace kafka {

using namespace headrace::kafka;
using headrace::plain_text;

}  // namespace kafka
