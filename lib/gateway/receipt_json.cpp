#include "gateway/receipt_json.hpp"

#include <nlohmann/json.hpp>

namespace headrace {
namespace {

using Json = nlohmann::ordered_json;

/// Enough for the names, the quotes, the line and the SQLSTATE of one reject.
constexpr std::size_t room_for_names = 96;

Json or_null(const std::string& text) {
    return text.empty() ? Json() : Json(text);
}

std::string or_empty(const Json& text) {
    return text.is_null() ? std::string() : text.get<std::string>();
}

std::string text_of(const Json& json) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::string to_json(const Receipt& receipt, bool with_raw) {
    if (receipt.status != Receipt::Status::committed) return text_of({{"error", receipt.message}});
    std::string text = text_of({{"table", receipt.table},
                                {"rows_loaded", receipt.rows_loaded},
                                {"rows_rejected", receipt.rejects.size()},
                                {"rows_skipped", receipt.rows_skipped},
                                {"replayed", receipt.replayed},
                                {"warnings", receipt.warnings}});
    // A tree of all the rejects would take several times the memory of its text.
    text.replace(text.size() - 1, 1, R"(,"rejects":[)");
    std::size_t expected = text.size();
    for (const Reject& reject : receipt.rejects)
        expected += room_for_names + reject.column.size() + reject.error.size() + (with_raw ? reject.raw.size() : 0);
    text.reserve(expected);
    for (const Reject& reject : receipt.rejects) {
        Json row{{"line", reject.line},
                 {"column", or_null(reject.column)},
                 {"error", reject.error},
                 {"sqlstate", or_null(reject.sqlstate)}};
        if (with_raw) row["raw"] = or_null(reject.raw);
        text.append(&reject == receipt.rejects.data() ? "" : ",").append(text_of(row));
    }
    text += "]}";
    return text;
}

Receipt committed_receipt_from(const std::string& json) {
    const Json stored = Json::parse(json);
    Receipt receipt{.table = stored.at("table"),
                    .rows_loaded = stored.at("rows_loaded"),
                    .rows_skipped = stored.at("rows_skipped"),
                    .warnings = stored.at("warnings"),
                    .replayed = true};
    for (const Json& row : stored.at("rejects")) {
        receipt.rejects.push_back({.line = row.at("line"),
                                   .column = or_empty(row.at("column")),
                                   .error = row.at("error"),
                                   .sqlstate = or_empty(row.at("sqlstate"))});
    }
    return receipt;
}

}  // namespace headrace
