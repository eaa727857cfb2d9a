#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "formats/xlsx/lookups.hpp"
#include "headrace/input.hpp"

namespace headrace::xlsx {

/// The parts of an xlsx file, which is a zip archive of XML. Use it from one thread at a time. Calls throw Error.
class Workbook {
public:
    struct Sheet {
        std::string name{};
        std::string part{};
        bool is_hidden = false;
    };

    /// Reads everything but the sheets.
    Workbook(std::shared_ptr<const Input> input, std::uint64_t max_expansion, const std::stop_token& stop);

    /// Those that have cells, and not only a chart.
    [[nodiscard]] const std::vector<Sheet>& sheets() const { return sheets_; }
    /// As sheet_text() gives it. The workbook must outlive the stream.
    [[nodiscard]] std::unique_ptr<ByteStream> open(const Sheet& sheet, const std::stop_token& stop);

private:
    struct Link {
        std::string id;
        std::string kind;  ///< The last word of its type, such as "styles".
        std::string part;
    };

    [[nodiscard]] std::unique_ptr<ByteStream> part(const std::string& path, const std::stop_token& stop) const;
    [[nodiscard]] std::vector<Link> links_of(const std::string& path, const std::stop_token& stop);

    std::shared_ptr<const Input> input_;
    Budget budget_;
    Lookups lookups_;
    std::vector<Sheet> sheets_;
};

}  // namespace headrace::xlsx
