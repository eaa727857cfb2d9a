#include "gateway/receipt_json.hpp"

#include <nlohmann/json.hpp>

namespace headrace {
namespace {

using Json = nlohmann::ordered_json;

Json or_null(const std::string& text) {
    return text.empty() ? Json() : Json(text);
}

std::string or_empty(const Json& text) {
    return text.is_null() ? std::string() : text.get<std::string>();
}

}  // namespace

std::string to_json(const Receipt& receipt, bool with_raw) {
    Json json;
    if (receipt.status != Receipt::Status::committed) {
        json["error"] = receipt.message;
    } else {
        json["table"] = receipt.table;
        json["rows_loaded"] = receipt.rows_loaded;
        json["rows_rejected"] = receipt.rejects.size();
        json["rows_skipped"] = receipt.rows_skipped;
        json["replayed"] = receipt.replayed;
        json["warnings"] = receipt.warnings;
        Json& rejects = json["rejects"] = Json::array();
        for (const Reject& reject : receipt.rejects) {
            Json& row = rejects.emplace_back();
            row["line"] = reject.line;
            row["column"] = or_null(reject.column);
            row["error"] = reject.error;
            row["sqlstate"] = or_null(reject.sqlstate);
            if (with_raw) row["raw"] = or_null(reject.raw);
        }
    }
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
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
