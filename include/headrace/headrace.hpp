#pragma once

// Everything in the library headrace::headrace.

#include "headrace/arrow.hpp"
#include "headrace/backoff.hpp"
#include "headrace/batch.hpp"
#include "headrace/catalog.hpp"
#include "headrace/database.hpp"
#include "headrace/error.hpp"
#include "headrace/field_mapper.hpp"
#include "headrace/files.hpp"
#include "headrace/gateway.hpp"
#include "headrace/graph.hpp"
#include "headrace/http.hpp"
#include "headrace/log_text.hpp"
#include "headrace/memory.hpp"
#include "headrace/operators.hpp"
#include "headrace/options.hpp"
#include "headrace/postgres.hpp"
#include "headrace/postgres_source.hpp"
#include "headrace/reject_file.hpp"
#include "headrace/transaction.hpp"
#include "headrace/writer.hpp"
