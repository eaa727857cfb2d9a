#pragma once

// What the cells of a sheet refer to by number.

#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "base/spill_file.hpp"
#include "formats/xlsx/cell_values.hpp"
#include "formats/xlsx/xml_reader.hpp"

namespace headrace::xlsx {

/// The texts of a workbook, in PostgreSQL's text format. The first 32 MiB stay in memory, and the rest goes to
/// temporary files.
class SharedStrings {
public:
    void add(std::string_view text);
    /// Returns false if there is no such string.
    [[nodiscard]] bool append_to(std::string& out, std::uint64_t index) const;

private:
    std::string first_;
    std::vector<std::uint32_t> first_ends_{0};
    SpillFile rest_;
    SpillFile rest_ends_;
};

struct Lookups {
    SharedStrings strings{};
    std::vector<NumberStyle> styles{};
    bool counts_from_1904 = false;
    bool awaits_calculation = false;  ///< Its writer has asked for that, and may have stored 0 for each formula.

    void read_strings(std::unique_ptr<ByteStream> part, Budget& budget, const std::stop_token& stop);
    void read_styles(std::unique_ptr<ByteStream> part, Budget& budget, const std::stop_token& stop);
};

/// The largest number for text that is none.
[[nodiscard]] std::uint64_t index_in(std::string_view text);

}  // namespace headrace::xlsx
